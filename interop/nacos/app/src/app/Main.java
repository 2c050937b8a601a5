package app;

import java.nio.file.Path;
import java.util.stream.Collectors;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.cloud.client.discovery.DiscoveryClient;
import org.springframework.cloud.client.loadbalancer.LoadBalancerClient;
import org.springframework.core.env.Environment;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.client.RestTemplate;

@SpringBootApplication
@RestController
public class Main {
  private final Environment environment;
  private final DiscoveryClient discovery;
  private final LoadBalancerClient balancer;

  Main(Environment environment, DiscoveryClient discovery, LoadBalancerClient balancer) {
    this.environment = environment;
    this.discovery = discovery;
    this.balancer = balancer;
  }

  public static void main(String[] args) {
    // Nacos's client would write into the home folder.
    String here = Path.of("").toAbsolutePath().toString();
    System.setProperty("JM.LOG.PATH", here);
    System.setProperty("JM.SNAPSHOT.PATH", here);
    SpringApplication.run(Main.class, args);
  }

  @GetMapping("/who")
  String who() {
    return "java";
  }

  @GetMapping("/call/{service}")
  String call(@PathVariable String service) {
    return new RestTemplate().getForObject(balancer.choose(service).getUri() + "/who", String.class);
  }

  @GetMapping("/instances/{service}")
  String instances(@PathVariable String service) {
    return discovery.getInstances(service).stream()
        .map(i -> String.join(" ", i.getMetadata().get("nacos.cluster"), i.getMetadata().get("nacos.weight"), i.getMetadata().get("team")))
        .collect(Collectors.joining(","));
  }

  @GetMapping("/value/{key}")
  String value(@PathVariable String key) {
    return environment.getProperty(key, "");
  }
}
