// The pages, in the order of their tabs.

import { overview } from "./overview.js";
import { servicesPage } from "./services.js";
import { servicePage } from "./service.js";
import { circuitsPage } from "./circuits.js";
import { callsPage } from "./calls.js";
import { configPage } from "./config.js";
import { routesPage } from "./routes.js";
import { experimentPage } from "./experiment.js";
import { empty } from "./widgets.js";

export const pages = {
  overview: { title: "Overview", draw: overview },
  services: { title: "Services", draw: servicesPage, alerts: (totals) => totals.sickServices },
  service: { title: "Service", draw: servicePage, hidden: () => true },
  circuits: { title: "Circuits", draw: circuitsPage, alerts: (totals) => totals.open },
  calls: { title: "Calls", draw: callsPage },
  config: { title: "Configuration", draw: configPage, alerts: (totals) => totals.misconfigured },
  routes: { title: "Routes", draw: routesPage },
  experiment: { title: "Experiment", draw: experimentPage, hidden: (view) => !view?.demo },
};

export const pageOf = (name) => (Object.hasOwn(pages, name) ? pages[name] : { title: "Not found", draw: () => empty("There is no such page") });
