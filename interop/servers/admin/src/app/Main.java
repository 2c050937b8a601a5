package app;

import de.codecentric.boot.admin.server.config.EnableAdminServer;
import java.util.List;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.cloud.client.ServiceInstance;
import org.springframework.cloud.client.discovery.DiscoveryClient;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.RestController;

/** A Spring Boot Admin server. It is also a Eureka client, and has an actuator of its own. */
@SpringBootApplication
@EnableAdminServer
@RestController
public class Main {
  private final DiscoveryClient discovery;

  Main(DiscoveryClient discovery) {
    this.discovery = discovery;
  }

  public static void main(String[] args) {
    SpringApplication.run(Main.class, args);
  }

  /** Returns the ids of a service's instances in the client's cache. */
  @GetMapping("/cached/{service}")
  List<String> cached(@PathVariable String service) {
    return discovery.getInstances(service).stream().map(ServiceInstance::getInstanceId).sorted().toList();
  }
}
