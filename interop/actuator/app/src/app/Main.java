package app;

import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import org.slf4j.LoggerFactory;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.client.RestClient;

@SpringBootApplication
@RestController
public class Main {
  private final RestClient backend;

  Main(RestClient.Builder builder, @Value("${backend}") String url) {
    backend = builder.baseUrl(url).build();
    LoggerFactory.getLogger("shop.orders.store");
    LoggerFactory.getLogger("shop.billing");
  }

  public static void main(String[] args) {
    SpringApplication.run(Main.class, args);
  }

  @GetMapping("/relay/{id}")
  String relay(@PathVariable String id) {
    return backend.get().uri("/heard/{id}", id).retrieve().body(String.class);
  }

  @GetMapping("/text")
  void text(@RequestParam String type, @RequestParam int size, @RequestParam String etag, HttpServletResponse response) throws IOException {
    response.setContentType(type);
    response.setContentLength(size);
    if (!etag.isEmpty()) {
      response.setHeader("ETag", etag);
    }
    response.getOutputStream().write("a".repeat(size).getBytes());
  }

  @GetMapping({"/info", "/manage/own"})
  String own() {
    return "own";
  }
}
