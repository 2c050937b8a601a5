package app;

import io.swagger.v3.oas.annotations.*;
import io.swagger.v3.oas.annotations.headers.Header;
import io.swagger.v3.oas.annotations.media.*;
import io.swagger.v3.oas.annotations.responses.ApiResponse;
import jakarta.validation.Valid;
import jakarta.validation.constraints.*;
import java.math.BigDecimal;
import java.net.URI;
import java.time.LocalDate;
import java.util.*;
import java.util.stream.LongStream;
import org.springdoc.core.annotations.ParameterObject;
import org.springframework.data.domain.*;
import org.springframework.data.web.*;
import org.springframework.http.*;
import org.springframework.web.bind.annotation.*;
import org.springframework.web.bind.annotation.RequestBody;
import org.springframework.web.server.ResponseStatusException;

/** There are 45 owners, and nothing is stored: a write answers with what it was sent. */
@RestController
@RequestMapping("/owners")
public class OwnerController {
    public enum Species { CAT, DOG, GUINEA_PIG }

    public record Pet(@NotEmpty String name, @NotNull Species species, @PositiveOrZero Integer age, LocalDate born) {}

    @Schema(description = "A customer of the clinic.")
    public record Owner(
        @Schema(accessMode = Schema.AccessMode.READ_ONLY) Long id,
        @NotEmpty @Size(min = 1, max = 30) String name,
        @Email String email,
        @Schema(description = "Digits only 📞") @Pattern(regexp = "\\d{3,10}") String telephone,
        @NotNull Boolean insured,
        @Min(0) @Max(5) Integer rating,
        @DecimalMin("0.01") BigDecimal credit,
        @Size(max = 2) List<@Valid Pet> pets,
        @Valid Owner referredBy) {}

    public record Filter(@Size(min = 2) String name, Species species, @Min(1) Integer minPets, Boolean insured) {}

    private static Owner owner(long id, String name) {
        return new Owner(id, name, null, null, false, null, null, null, null);
    }

    /** Each owner's name tells how the request was read. */
    private static Page<Owner> page(String prefix, Pageable pageable) {
        var name = new StringBuilder(prefix);
        pageable.getSort().forEach(o -> name.append(" " + o.getProperty() + (o.isDescending() ? "-" : "+") + (o.isIgnoreCase() ? "i" : "")));
        var owners = LongStream.range(0, 45).skip(pageable.getOffset()).limit(pageable.getPageSize()).mapToObj(i -> owner(i + 1, name.toString()));
        return new PageImpl<>(owners.toList(), pageable, 45);
    }

    @GetMapping
    @Operation(summary = "Lists the owners.")
    public Page<Owner> list(@ParameterObject @PageableDefault(size = 5, sort = "name") Pageable pageable) {
        return page("all", pageable);
    }

    @GetMapping("/search")
    public PagedModel<Owner> search(@Valid @ParameterObject Filter filter, Pageable pageable) {
        return new PagedModel<>(page(filter.name() + " " + filter.species() + " " + filter.minPets() + " " + filter.insured(), pageable));
    }

    @GetMapping("/{id}")
    @ApiResponse(responseCode = "200")
    @ApiResponse(responseCode = "404", content = @Content)
    public Owner get(@Parameter(description = "The owner's number.") @PathVariable @Min(1) long id) {
        if (id > 45) {
            throw new ResponseStatusException(HttpStatus.NOT_FOUND);
        }
        return owner(id, "all");
    }

    @PostMapping
    @ApiResponse(responseCode = "201", headers = @Header(name = "Location", schema = @Schema(type = "string")))
    public ResponseEntity<Owner> create(@Valid @RequestBody Owner owner) {
        return ResponseEntity.created(URI.create("/clinic/owners/46")).body(owner);
    }

    @DeleteMapping("/{id}")
    @ResponseStatus(HttpStatus.NO_CONTENT)
    @Deprecated
    public void delete(@PathVariable long id) {}

    @GetMapping(path = "/export", produces = "text/csv")
    public String export(@RequestHeader("X-Tenant") String tenant, @RequestParam(defaultValue = "2") @Max(10) int limit, @RequestParam List<Species> species) {
        return tenant + "," + limit + "," + species.size() + "\n";
    }
}
