package app;

import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.WebApplicationType;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.cloud.config.server.EnableConfigServer;
import org.springframework.core.env.EnumerablePropertySource;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestBody;
import org.springframework.web.bind.annotation.RestController;

/** A config server, which also starts config clients on request. */
@SpringBootApplication
@EnableConfigServer
@RestController
public class Main {
  public static void main(String[] args) {
    SpringApplication.run(Main.class, args);
  }

  static class Client {}

  /** Starts a service with args, and returns the text of each key that it gets from a config server. */
  @PostMapping("/client")
  Map<String, String> client(@RequestBody List<String> args) {
    var builder = new SpringApplicationBuilder(Client.class).web(WebApplicationType.NONE).logStartupInfo(false);
    try (var context = builder.run(args.toArray(String[]::new))) {
      var environment = context.getEnvironment();
      environment.setIgnoreUnresolvableNestedPlaceholders(true);
      var values = new TreeMap<String, String>();
      for (var source : environment.getPropertySources()) {
        if (source.getName().startsWith("configserver:") && source instanceof EnumerablePropertySource<?> keys) {
          for (String key : keys.getPropertyNames()) {
            values.put(key, environment.getProperty(key));
          }
        }
      }
      return values;
    }
  }
}
