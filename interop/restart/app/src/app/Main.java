package app;

import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.cloud.openfeign.EnableFeignClients;
import org.springframework.cloud.openfeign.FeignClient;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;

/** Makes one Feign call for each request that it gets. */
@SpringBootApplication
@EnableFeignClients
@RestController
public class Main {
  @FeignClient("steady")
  interface Steady {
    @GetMapping("/")
    String call();
  }

  @FeignClient("sparse")
  interface Sparse {
    @GetMapping("/")
    String call();
  }

  private final Steady steady;
  private final Sparse sparse;

  Main(Steady steady, Sparse sparse) {
    this.steady = steady;
    this.sparse = sparse;
  }

  @GetMapping("/steady")
  String steady() {
    return steady.call();
  }

  @GetMapping("/sparse")
  String sparse() {
    return sparse.call();
  }

  public static void main(String[] args) {
    SpringApplication.run(Main.class, args);
  }
}
