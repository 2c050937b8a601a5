package app;

import jakarta.validation.Valid;
import jakarta.validation.constraints.*;
import java.util.List;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.web.bind.annotation.*;
import org.springframework.web.client.RestClient;

/** The twin of bench/handler. With the key "next", it answers a GET by calling that URL. */
@SpringBootApplication
@RestController
public class Main {
  record User(long id, String name) {}

  enum Kind { cat, dog }

  record Pet(@NotEmpty @Size(max = 30) String name, @NotNull Kind kind) {}

  record Owner(
      @NotEmpty @Size(max = 50) String name,
      @NotEmpty @Email String email,
      @Min(18) @Max(130) int age,
      @Size(max = 1000) List<@Valid Pet> pets) {}

  private final RestClient next;

  Main(RestClient.Builder builder, @Value("${next:}") String url) {
    next = url.isEmpty() ? null : builder.baseUrl(url).build();
  }

  @GetMapping("/get/{id}")
  User get(@PathVariable long id, @RequestParam String lang, @RequestHeader(required = false) String authorization) {
    if (next == null) {
      return new User(id, lang);
    }
    return next.get().uri("/get/{id}?lang={lang}", id, lang).header("Authorization", authorization).retrieve().body(User.class);
  }

  @PostMapping("/users")
  User create(@RequestBody User user) {
    return user;
  }

  @PostMapping("/owners")
  Owner register(@Valid @RequestBody Owner owner) {
    return owner;
  }

  public static void main(String[] args) {
    SpringApplication.run(Main.class, args);
  }
}
