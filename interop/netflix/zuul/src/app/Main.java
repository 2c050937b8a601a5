package app;

import java.util.Scanner;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.cloud.netflix.zuul.EnableZuulProxy;
import org.springframework.context.ConfigurableApplicationContext;

/** Runs Zuul anew for each configuration file that is named on standard input. */
@EnableAutoConfiguration
@EnableZuulProxy
public class Main {
  public static void main(String[] args) {
    System.out.println("ready");
    ConfigurableApplicationContext zuul = null;
    for (Scanner files = new Scanner(System.in); files.hasNextLine(); ) {
      String file = files.nextLine();
      if (zuul != null) {
        zuul.close();
      }
      zuul = SpringApplication.run(Main.class, "--spring.config.location=" + file);
      System.out.println(file + " port " + zuul.getEnvironment().getProperty("local.server.port"));
    }
  }
}
