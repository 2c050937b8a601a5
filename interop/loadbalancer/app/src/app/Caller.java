package app;

import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.springframework.boot.ssl.SslBundles;
import org.springframework.cloud.client.loadbalancer.LoadBalanced;
import org.springframework.cloud.openfeign.FeignClientBuilder;
import org.springframework.context.ApplicationContext;
import org.springframework.http.RequestEntity;
import org.springframework.web.bind.annotation.*;
import org.springframework.web.client.RestTemplate;

/** Makes the call that it is asked for, and answers with the body or "failed". */
@RestController
public class Caller {
    public interface Backend {
        @GetMapping("/{path}")
        String get(@PathVariable String path, @RequestHeader Map<String, String> header);

        @PostMapping(path = "/{path}", consumes = "application/json")
        String post(@PathVariable String path, @RequestHeader Map<String, String> header, @RequestBody String body);
    }

    record Call(String service, String path, Map<String, String> header, String body, boolean raw) {}

    private final Map<String, Backend> clients = new ConcurrentHashMap<>();
    private final FeignClientBuilder feign;
    private final RestTemplate rest;
    private final SslBundles bundles;

    Caller(ApplicationContext context, @LoadBalanced RestTemplate rest, SslBundles bundles) {
        this.feign = new FeignClientBuilder(context);
        this.rest = rest;
        this.bundles = bundles;
    }

    @PostMapping("/call")
    String call(@RequestBody Call c) {
        Map<String, String> header = c.header() == null ? Map.of() : c.header();
        if (c.raw()) {
            var request = RequestEntity.get("http://" + c.service() + "/" + c.path()).headers(h -> h.setAll(header));
            return rest.exchange(request.build(), String.class).getBody();
        }
        Backend backend = clients.computeIfAbsent(c.service(), name -> feign.forType(Backend.class, name).build());
        try {
            return c.body().isEmpty() ? backend.get(c.path(), header) : backend.post(c.path(), header, c.body());
        } catch (RuntimeException e) {
            return "failed";
        }
    }

    @GetMapping("/ping")
    String ping() {
        return "pong";
    }

    @GetMapping("/fetch")
    String fetch(@RequestParam URI url, @RequestParam String bundle) throws InterruptedException {
        var client = HttpClient.newBuilder().sslContext(bundles.getBundle(bundle).createSslContext()).build();
        try {
            return client.send(HttpRequest.newBuilder(url).build(), HttpResponse.BodyHandlers.ofString()).body();
        } catch (java.io.IOException e) {
            return "failed";
        }
    }
}
