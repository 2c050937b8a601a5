package app;

import org.springframework.cloud.bus.event.RemoteApplicationEvent;

/** An application's own event. */
public class PriceChangedEvent extends RemoteApplicationEvent {
  public String sku;
  public int cents;

  public PriceChangedEvent() {}

  PriceChangedEvent(Object source, String origin, String sku, int cents) {
    super(source, origin, () -> "**");
    this.sku = sku;
    this.cents = cents;
  }
}
