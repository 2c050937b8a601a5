package app;

import java.security.Principal;
import java.util.Arrays;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.annotation.Bean;
import org.springframework.core.env.Environment;
import org.springframework.http.HttpMethod;
import org.springframework.security.config.Customizer;
import org.springframework.security.config.annotation.web.builders.HttpSecurity;
import org.springframework.security.web.SecurityFilterChain;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;

/** Runs a resource server for each group of arguments. "and" separates the groups. */
@SpringBootApplication
@RestController
public class Main {
    public static void main(String[] args) {
        int start = 0;
        for (int i = 0; i <= args.length; i++) {
            if (i == args.length || args[i].equals("and")) {
                SpringApplication.run(Main.class, Arrays.copyOfRange(args, start, i));
                start = i + 1;
            }
        }
        System.out.println("All servers are running");
    }

    @Bean
    SecurityFilterChain rules(HttpSecurity http, Environment env) throws Exception {
        boolean opaque = env.containsProperty("spring.security.oauth2.resourceserver.opaquetoken.introspection-uri");
        return http.csrf(csrf -> csrf.disable())
                .authorizeHttpRequests(routes -> routes
                        .requestMatchers("/error").permitAll()
                        .requestMatchers(HttpMethod.GET, "/open").permitAll()
                        .requestMatchers("/read").hasAuthority("SCOPE_read")
                        .requestMatchers("/admin").hasRole("ADMIN")
                        .anyRequest().authenticated())
                .oauth2ResourceServer(server -> {
                    if (opaque) {
                        server.opaqueToken(Customizer.withDefaults());
                    } else {
                        server.jwt(Customizer.withDefaults());
                    }
                })
                .build();
    }

    @GetMapping({"/open", "/me", "/read", "/admin"})
    String caller(Principal principal) {
        return principal == null ? "nobody" : principal.getName();
    }
}
