package app;

import com.fasterxml.jackson.annotation.JsonFormat;
import java.io.IOException;
import java.nio.charset.Charset;
import java.time.*;
import java.util.*;
import org.springframework.http.*;
import org.springframework.web.bind.annotation.*;
import org.springframework.web.multipart.MultipartFile;
import org.springframework.web.server.ResponseStatusException;
import org.springframework.web.servlet.ModelAndView;

/** A typical controller. Its Go twin is in shop.go. */
@RestController
public class Shop {
    public record Order(Long id, Integer qty, Double price, Boolean paid, String note, List<String> tags,
            Map<String, Integer> stock, Duration within, Instant created, LocalDate day, LocalDateTime at) {}

    public record Search(String q, Integer page, Boolean exact, Duration within, Instant since, LocalDate day,
            List<String> tag, List<Long> id) {}

    /** One instant, in each form that Java has for it. */
    public record Times(Instant instant, OffsetDateTime offset, ZonedDateTime zoned, String zonedText, Date date, LocalDateTime local,
            @JsonFormat(shape = JsonFormat.Shape.NUMBER) Instant seconds,
            @JsonFormat(shape = JsonFormat.Shape.NUMBER) Date millis,
            @JsonFormat(shape = JsonFormat.Shape.ARRAY) LocalDateTime fields,
            @JsonFormat(pattern = "yyyy-MM-dd HH:mm:ss.SSSZ", timezone = "GMT+8") Date pattern) {}

    @PostMapping("/orders")
    Order place(@RequestBody Order order) {
        return order;
    }

    @RequestMapping(path = "/search", method = {RequestMethod.GET, RequestMethod.POST})
    Search search(@RequestParam(required = false) String q, @RequestParam(required = false) Integer page,
            @RequestParam(required = false) Boolean exact, @RequestParam(required = false) Duration within,
            @RequestParam(required = false) Instant since, @RequestParam(required = false) LocalDate day,
            @RequestParam(required = false) List<String> tag, @RequestParam(required = false) List<Long> id) {
        return new Search(q, page, exact, within, since, day, tag, id);
    }

    @GetMapping("/items/{name}")
    String item(@PathVariable String name) {
        if (name.equals("none")) {
            throw new ResponseStatusException(HttpStatus.NOT_FOUND, "no such item");
        }
        return name;
    }

    @PostMapping("/notes")
    String note(@RequestBody String text) {
        return text;
    }

    @PostMapping("/photos")
    String photo(@RequestParam(defaultValue = "") String caption, @RequestParam MultipartFile photo) throws IOException {
        return caption + ":" + photo.getBytes().length;
    }

    @GetMapping("/old")
    ModelAndView old() {
        return new ModelAndView("redirect:/items/new");
    }

    // The rest have no twin: they give Go's client what only Java writes.

    @GetMapping("/times/{millis}")
    Times times(@PathVariable long millis) {
        var t = Instant.ofEpochMilli(millis);
        var paris = t.atZone(ZoneId.of("Europe/Paris"));
        var local = LocalDateTime.ofInstant(t, ZoneOffset.UTC);
        return new Times(t, paris.toOffsetDateTime(), paris, paris.toString(), Date.from(t), local, t, Date.from(t), local, Date.from(t));
    }

    @PostMapping("/text/{charset}")
    ResponseEntity<String> text(@PathVariable Charset charset, @RequestBody String text) {
        return ResponseEntity.ok().contentType(new MediaType(MediaType.TEXT_PLAIN, charset)).body(text);
    }

    @PostMapping("/json/{charset}")
    ResponseEntity<String> json(@PathVariable Charset charset, @RequestBody String json) {
        return ResponseEntity.ok().contentType(new MediaType(MediaType.APPLICATION_JSON, charset)).body(json);
    }
}
