package app;

import io.grpc.ServerInterceptors;
import io.grpc.testing.integration.TestServiceImpl;
import java.util.concurrent.Executors;
import net.devh.boot.grpc.server.serverfactory.GrpcServerConfigurer;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.annotation.Bean;

@SpringBootApplication
public class Main {
  public static void main(String[] args) {
    SpringApplication.run(Main.class, args);
  }

  /** Serves grpc-java's own implementation of grpc.testing.TestService. */
  @Bean
  GrpcServerConfigurer testService() {
    var service = new TestServiceImpl(Executors.newSingleThreadScheduledExecutor());
    return server -> server.addService(ServerInterceptors.intercept(service, TestServiceImpl.interceptors()));
  }
}
