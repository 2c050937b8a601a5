package app;

import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.cloud.bus.BusProperties;
import org.springframework.cloud.bus.event.AckRemoteApplicationEvent;
import org.springframework.cloud.bus.jackson.RemoteApplicationEventScan;
import org.springframework.cloud.context.scope.refresh.RefreshScopeRefreshedEvent;
import org.springframework.context.ApplicationContext;
import org.springframework.context.event.EventListener;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;

/** A member of the bus that tells what has happened to it. It also has the config server's /monitor. */
@SpringBootApplication
@RemoteApplicationEventScan
@RestController
public class Main {
  private final List<String> journal = new CopyOnWriteArrayList<>();
  private final ApplicationContext context;
  private final BusProperties bus;

  Main(ApplicationContext context, BusProperties bus) {
    this.context = context;
    this.bus = bus;
  }

  public static void main(String[] args) {
    SpringApplication.run(Main.class, args);
  }

  @EventListener(RefreshScopeRefreshedEvent.class)
  void refreshed() {
    journal.add("refreshed");
  }

  @EventListener
  void acknowledged(AckRemoteApplicationEvent ack) {
    journal.add("ack " + ack.getOriginService() + " " + ack.getAckId() + " " + ack.getEvent().getSimpleName());
  }

  @EventListener
  void priceChanged(PriceChangedEvent event) {
    journal.add("price " + event.sku + " " + event.cents);
  }

  @GetMapping("/journal")
  String journal() {
    return String.join("\n", journal);
  }

  @PostMapping("/price")
  void price(@RequestParam String sku, @RequestParam int cents) {
    context.publishEvent(new PriceChangedEvent(this, bus.getId(), sku, cents));
  }
}
