package app;

import io.github.resilience4j.ratelimiter.RateLimiterRegistry;
import io.github.resilience4j.retry.RetryRegistry;
import java.util.List;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.boot.availability.AvailabilityChangeEvent;
import org.springframework.boot.availability.LivenessState;
import org.springframework.cloud.client.discovery.EnableDiscoveryClient;
import org.springframework.cloud.openfeign.EnableFeignClients;
import org.springframework.cloud.openfeign.FeignClient;
import org.springframework.context.ApplicationContext;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;

/** Calls a backend through OpenFeign and Spring Cloud CircuitBreaker. */
@SpringBootApplication
@EnableDiscoveryClient
@EnableFeignClients
@RestController
public class Main {
  @FeignClient(name = "users", url = "${backend}")
  interface Users {
    @GetMapping("/{status}")
    String get(@PathVariable long status);

    @GetMapping("/{status}")
    String getByName(@PathVariable String status, @RequestParam(required = false) List<String> tags);

    @GetMapping("/200")
    String list();
  }

  @Autowired Users users;
  @Autowired RetryRegistry retries;
  @Autowired RateLimiterRegistry limiters;

  @GetMapping("/call/{method}/{status}")
  String call(@PathVariable String method, @PathVariable String status) {
    try {
      switch (method) {
        case "Get" -> users.get(Long.parseLong(status));
        case "GetByName" -> users.getByName(status, null);
        default -> {
          limiters.rateLimiter("Userslist").acquirePermission();
          retries.retry("Userslist").executeSupplier(users::list);
        }
      }
      return "ok";
    } catch (RuntimeException e) {
      return "failed";
    }
  }

  @Autowired ApplicationContext context;

  /** Makes the application's health DOWN. */
  @GetMapping("/break")
  void breakHealth() {
    AvailabilityChangeEvent.publish(context, LivenessState.BROKEN);
  }

  public static void main(String[] args) {
    SpringApplication.run(Main.class, args);
  }
}
