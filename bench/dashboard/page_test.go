package dashboard

import (
	"net/http"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	swaggerui "github.com/swaggest/swgui/v5/static"

	"github.com/virga/virga/examples/shop-business/business"
	"github.com/virga/virga/examples/shop-user-center/usercenter"
	"github.com/virga/virga/internal/platform/servers"
	"github.com/virga/virga/service/servicetest"
)

func watch(t *testing.T, fleet *servicetest.Fleet) (tab, *servicetest.Instance) {
	dashboard := fleet.Start(servers.Dashboard(swaggerui.FS), "virga.dashboard.interval=200", "eureka.client.register-with-eureka=false")
	return open(t, dashboard.URL()), dashboard
}

func TestThePageFollowsABrokenInstanceAndSaysWhyACallFellBack(t *testing.T) {
	fleet := servicetest.New(t)
	b, _ := watch(t, fleet)
	b.shows(".empty", "No service is registered")
	b.inspect("empty")

	users := fleet.Start(usercenter.App())
	shop := fleet.Start(business.App())
	b.shows("h1", "Nothing is wrong")

	users.Fail(http.StatusServiceUnavailable)
	shop.Get("/api/v1/business/get/11")
	b.shows(".call .badge", "Fell back")
	b.shows(".call .why", "The service answered 503")
	b.shows(".call .lane:nth-child(2) .who", users.Service().Addr())

	users.Kill()
	b.shows(".problems", "shop-user-center has stopped answering")
	b.click(`.problems a[href*="service=shop-user-center"]`)
	b.shows("td .badge", "Not answering")
	users.Restart()
	b.shows("td .badge", "Up")
}

func TestMarkupFromAServiceStaysText(t *testing.T) {
	fleet := servicetest.New(t)
	fleet.Start(usercenter.App(), "eureka.instance.metadata-map.note="+markup, "eureka.instance.metadata-map.zone="+markup)
	b, _ := watch(t, fleet)
	b.visit("/services", "Services")
	b.shows("td", markup)
	b.click("td a.name")
	b.click("td summary")
	b.shows("details[open] dd", markup)
	b.inspect("markup")
	b.visit("/service?service=<b id=planted>x</b>", "<b id=planted>x</b>")
	if eval[bool](b, `document.title === "owned" || !!document.querySelector("#planted, main img")`) {
		t.Error("markup became part of the page")
	}
}

func TestTheKeyboardKeepsItsPlaceThroughUpdates(t *testing.T) {
	fleet := servicetest.New(t)
	fleet.Start(business.App())
	users := fleet.Start(usercenter.App())
	b, _ := watch(t, fleet)
	b.visit("/services", "Services")
	b.shows("tbody tr:nth-child(2)", "shop-user-center")

	b.filter("shop")
	b.awaitUpdates(3)
	if typed := eval[string](b, `document.activeElement.value`); typed != "shop" {
		t.Errorf("the filter holds %q", typed)
	}
	b.do(chromedp.KeyEvent(kb.Tab), chromedp.KeyEvent(kb.Tab))
	b.shows("tr:nth-child(2) a:focus-visible", "shop-user-center")
	users.Kill() // which moves its row to the top
	b.shows("tr:nth-child(1) a:focus-visible", "shop-user-center")
	b.do(chromedp.KeyEvent(kb.Enter))
	b.shows("main:focus h1", "shop-user-center")
}

func TestThePageSaysWhenItIsNotLive(t *testing.T) {
	fleet := servicetest.New(t)
	fleet.Start(usercenter.App())
	b, dashboard := watch(t, fleet)
	b.shows("h1", "Nothing is wrong")

	b.click("#pause")
	b.shows(".banner", "Paused")
	b.click("#pause")
	b.shows(".connection", "Live")

	dashboard.Kill()
	b.shows(".banner", "The dashboard does not answer")
	b.shows(".stale h1", "Nothing is wrong")
	b.inspect("disconnected")
	dashboard.Restart()
	b.shows(".connection", "Live")

	fleet.Registry().Kill()
	b.shows(".banner", "The registry does not answer")
	b.shows(".connection", "No registry")
	b.shows(".verdict.bad .problems", "the registry does not answer")
}
