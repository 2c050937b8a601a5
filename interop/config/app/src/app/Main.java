package app;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeSet;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.WebApplicationType;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.core.NestedExceptionUtils;
import org.springframework.core.env.ConfigurableEnvironment;
import org.springframework.core.env.EnumerablePropertySource;
import org.springframework.core.env.SystemEnvironmentPropertySource;

/**
 * Starts a Spring application for each request, whose lines are its flags and NAME=value variables.
 * /resolve answers with the profiles and the keys under "pair". /serve leaves a web application running.
 */
public class Main {
  static class Empty {}

  @EnableAutoConfiguration
  static class Web {}

  interface Action {
    String run(List<String> lines);
  }

  public static void main(String[] args) throws IOException {
    var server = HttpServer.create(new InetSocketAddress("127.0.0.1", Integer.parseInt(args[0])), 0);
    server.createContext("/resolve", exchange -> answer(exchange, Main::resolve));
    server.createContext("/serve", exchange -> answer(exchange, lines -> new SpringApplication(Web.class).run(lines.toArray(String[]::new)).getId()));
    server.start();
    System.out.println("Listening");
  }

  static void answer(HttpExchange exchange, Action action) throws IOException {
    int status = 200;
    String text;
    try {
      text = action.run(new String(exchange.getRequestBody().readAllBytes(), UTF_8).lines().toList());
    } catch (RuntimeException e) {
      e.printStackTrace();
      status = 500;
      text = NestedExceptionUtils.getMostSpecificCause(e).toString();
    }
    exchange.sendResponseHeaders(status, 0);
    exchange.getResponseBody().write(text.getBytes(UTF_8));
    exchange.close();
  }

  static String resolve(List<String> lines) {
    List<String> flags = new ArrayList<>();
    Map<String, Object> variables = new HashMap<>();
    for (String line : lines) {
      if (line.startsWith("--")) {
        flags.add(line);
      } else {
        variables.put(line.split("=", 2)[0], line.split("=", 2)[1]);
      }
    }
    var application = new SpringApplication(Empty.class) {
      @Override
      protected void configurePropertySources(ConfigurableEnvironment environment, String[] args) {
        super.configurePropertySources(environment, args);
        environment.getPropertySources().replace("systemEnvironment", new SystemEnvironmentPropertySource("systemEnvironment", variables));
      }
    };
    application.setWebApplicationType(WebApplicationType.NONE);
    application.setRegisterShutdownHook(false);
    try (var context = application.run(flags.toArray(String[]::new))) {
      return describe(context.getEnvironment());
    }
  }

  static String describe(ConfigurableEnvironment environment) {
    String[] active = environment.getActiveProfiles();
    var text = new StringBuilder("profiles=" + String.join(",", active.length > 0 ? active : environment.getDefaultProfiles()));
    var keys = new TreeSet<String>();
    for (var source : environment.getPropertySources()) {
      if (source instanceof EnumerablePropertySource<?> listed) {
        keys.addAll(List.of(listed.getPropertyNames()));
      }
    }
    for (String key : keys.subSet("pair.", "pair/")) {
      text.append('\n').append(key).append('=').append(environment.getProperty(key));
    }
    return text.toString();
  }
}
