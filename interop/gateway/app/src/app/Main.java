package app;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.cloud.gateway.filter.ratelimit.KeyResolver;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.Bean;
import reactor.core.publisher.Mono;

/** Runs a gateway on each configuration file that is named on a line of the standard input. */
@SpringBootApplication
public class Main {
  @Bean
  KeyResolver customer() {
    return exchange -> Mono.justOrEmpty(exchange.getRequest().getHeaders().getFirst("X-Customer"));
  }

  public static void main(String[] args) throws Exception {
    var input = new BufferedReader(new InputStreamReader(System.in));
    System.out.println("ready");
    ConfigurableApplicationContext running = null;
    for (String file; (file = input.readLine()) != null; ) {
      if (running != null) {
        running.close();
      }
      running = SpringApplication.run(Main.class, "--spring.config.location=" + file);
      System.out.println(file + " port " + running.getEnvironment().getProperty("local.server.port"));
    }
  }
}
