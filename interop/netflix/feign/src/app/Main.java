package app;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.cloud.openfeign.FeignClientBuilder;
import org.springframework.context.ApplicationContext;
import org.springframework.stereotype.Component;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RestController;

/** Calls any service through Feign, Ribbon and Hystrix, with a fallback. */
@SpringBootApplication
@RestController
public class Main {
  public interface Users {
    @GetMapping("/{id}")
    String get(@PathVariable("id") String id);

    @PostMapping("/{id}")
    String post(@PathVariable("id") String id);
  }

  @Component
  static class Fallback implements Users {
    public String get(String id) {
      return "fallback";
    }

    public String post(String id) {
      return "fallback";
    }
  }

  private final Map<String, Users> clients = new ConcurrentHashMap<>();
  private final FeignClientBuilder builder;

  Main(ApplicationContext context) {
    builder = new FeignClientBuilder(context);
  }

  @GetMapping("/{service}/{method}/{id}")
  String call(@PathVariable String service, @PathVariable String method, @PathVariable String id) {
    Users users = clients.computeIfAbsent(service, name -> builder.forType(Users.class, name).fallback(Fallback.class).build());
    return method.equals("GET") ? users.get(id) : users.post(id);
  }

  public static void main(String[] args) {
    SpringApplication.run(Main.class, args);
  }
}
