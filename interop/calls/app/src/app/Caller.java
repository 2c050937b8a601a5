package app;

import feign.FeignException;
import java.net.URI;
import java.time.*;
import java.util.List;
import org.springframework.cloud.openfeign.FeignClient;
import org.springframework.format.annotation.DateTimeFormat;
import org.springframework.web.bind.annotation.*;

/** Makes the call that it is asked for with Feign, to the shop at a given URL. */
@RestController
@RequestMapping("/feign")
public class Caller {
    @FeignClient(name = "shop", url = "http://127.0.0.1:1")
    interface Client {
        @PostMapping("/orders")
        Shop.Order place(URI shop, @RequestBody Shop.Order order);

        @GetMapping("/search")
        Shop.Search search(URI shop, @RequestParam String q, @RequestParam Integer page, @RequestParam Boolean exact,
                @RequestParam Duration within, @RequestParam Instant since,
                @RequestParam @DateTimeFormat(iso = DateTimeFormat.ISO.DATE) LocalDate day,
                @RequestParam List<String> tag, @RequestParam List<Long> id);

        @GetMapping("/items/{name}")
        String item(URI shop, @PathVariable String name);
    }

    private final Client client;

    Caller(Client client) {
        this.client = client;
    }

    @PostMapping("/orders")
    Shop.Order place(@RequestHeader URI shop, @RequestBody Shop.Order order) {
        return client.place(shop, order);
    }

    @PostMapping("/search")
    Shop.Search search(@RequestHeader URI shop, @RequestBody Shop.Search s) {
        return client.search(shop, s.q(), s.page(), s.exact(), s.within(), s.since(), s.day(), s.tag(), s.id());
    }

    @PostMapping("/item")
    String item(@RequestHeader URI shop, @RequestBody String name) {
        return client.item(shop, name);
    }

    @ExceptionHandler
    String failed(FeignException e) {
        return "failed with " + e.status();
    }
}
