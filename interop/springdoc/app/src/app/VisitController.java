package app;

import java.io.IOException;
import java.math.BigDecimal;
import java.time.*;
import java.util.*;
import org.springframework.core.io.*;
import org.springframework.http.MediaType;
import org.springframework.http.codec.ServerSentEvent;
import org.springframework.web.bind.annotation.*;
import org.springframework.web.multipart.MultipartFile;
import reactor.core.publisher.Flux;

@RestController
public class VisitController {
    public record Visit(UUID id, Long number, Boolean paid, Double weight, BigDecimal fee, String note, LocalDate day, LocalTime opens,
        LocalDateTime starts, Instant booked, Duration takes, byte[] scan, Set<String> labels, Map<String, Integer> doses,
        Map<String, Object> extra) {}

    public record Reminder(String text) {}

    @PutMapping("/visits/{visit-id}")
    public Visit replace(@PathVariable("visit-id") UUID id, @RequestBody Visit visit) {
        return visit;
    }

    @GetMapping("/owners/*/visits")
    public List<String> list(@RequestParam LocalDate from, @RequestParam(required = false) String type) {
        return List.of(from.toString(), String.valueOf(type));
    }

    @PostMapping(path = "/scans", consumes = MediaType.MULTIPART_FORM_DATA_VALUE)
    public String upload(@RequestParam String caption, @RequestPart MultipartFile file) throws IOException {
        return caption + ":" + new String(file.getBytes());
    }

    @GetMapping(path = "/scans/{name}", produces = "image/png")
    public Resource download(@PathVariable String name) {
        return new ByteArrayResource(name.getBytes());
    }

    @GetMapping("/scans/{name}.txt")
    public String describe(@PathVariable String name) {
        return name;
    }

    @PostMapping(path = "/reminders", consumes = MediaType.APPLICATION_FORM_URLENCODED_VALUE)
    public Reminder remind(@io.swagger.v3.oas.annotations.parameters.RequestBody Reminder reminder) {
        return reminder;
    }

    @GetMapping(path = "/reminders", produces = MediaType.TEXT_EVENT_STREAM_VALUE)
    public Flux<Reminder> reminders() {
        return Flux.just(new Reminder("first"), new Reminder("second"));
    }

    @GetMapping(path = "/reminders/named", produces = MediaType.TEXT_EVENT_STREAM_VALUE)
    public Flux<ServerSentEvent<Reminder>> namedReminders() {
        return Flux.just(ServerSentEvent.builder(new Reminder("first")).id("1").event("due").build());
    }
}
