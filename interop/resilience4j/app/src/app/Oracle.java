package app;

import feign.FeignException;
import feign.Request;
import feign.Response;
import io.github.resilience4j.bulkhead.BulkheadRegistry;
import io.github.resilience4j.bulkhead.ThreadPoolBulkheadRegistry;
import io.github.resilience4j.circuitbreaker.CircuitBreakerRegistry;
import io.github.resilience4j.core.functions.Either;
import io.github.resilience4j.ratelimiter.RateLimiterRegistry;
import io.github.resilience4j.retry.RetryRegistry;
import io.github.resilience4j.timelimiter.TimeLimiterRegistry;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeoutException;
import java.util.function.IntToLongFunction;
import java.util.stream.IntStream;
import org.springframework.http.HttpHeaders;
import org.springframework.http.HttpStatusCode;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestBody;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.client.HttpClientErrorException;
import org.springframework.web.client.HttpServerErrorException;

/** Tells what Resilience4j has made of the application's keys. */
@RestController
record Oracle(CircuitBreakerRegistry breakers, TimeLimiterRegistry timeLimiters, RetryRegistry retries,
    RateLimiterRegistry rateLimiters, BulkheadRegistry bulkheads, ThreadPoolBulkheadRegistry pools) {

  record Resolved(List<Object> values, List<long[]> waits) {}

  @GetMapping("/circuitbreaker/{name}")
  Resolved breaker(@PathVariable String name) {
    var c = breakers.find(name).orElseThrow().getCircuitBreakerConfig();
    return new Resolved(List.of(c.getSlidingWindowType(), c.getSlidingWindowSize(), c.getMinimumNumberOfCalls(),
        c.getFailureRateThreshold(), c.getSlowCallRateThreshold(), c.getSlowCallDurationThreshold().toMillis(),
        c.getPermittedNumberOfCallsInHalfOpenState(), c.isAutomaticTransitionFromOpenToHalfOpenEnabled(),
        c.getMaxWaitDurationInHalfOpenState().toMillis()), ranges(c.getWaitIntervalFunctionInOpenState()::apply));
  }

  @GetMapping("/retry/{name}")
  Resolved retry(@PathVariable String name) {
    var c = retries.find(name).orElseThrow().getRetryConfig();
    return new Resolved(List.of(c.getMaxAttempts()), ranges(n -> c.getIntervalBiFunction().apply(n, Either.right(""))));
  }

  @GetMapping("/timelimiter/{name}")
  Resolved timeLimiter(@PathVariable String name) {
    var c = timeLimiters.find(name).orElseThrow().getTimeLimiterConfig();
    return new Resolved(List.of(c.getTimeoutDuration().toMillis(), c.shouldCancelRunningFuture()), null);
  }

  @GetMapping("/ratelimiter/{name}")
  Resolved rateLimiter(@PathVariable String name) {
    var c = rateLimiters.find(name).orElseThrow().getRateLimiterConfig();
    return new Resolved(List.of(c.getLimitForPeriod(), c.getLimitRefreshPeriod().toNanos(), c.getTimeoutDuration().toMillis()), null);
  }

  @GetMapping("/bulkhead/{name}")
  Resolved bulkhead(@PathVariable String name) {
    var c = bulkheads.find(name).orElseThrow().getBulkheadConfig();
    return new Resolved(List.of(c.getMaxConcurrentCalls(), c.getMaxWaitDuration().toMillis()), null);
  }

  @GetMapping("/thread-pool-bulkhead/{name}")
  Resolved pool(@PathVariable String name) {
    var c = pools.find(name).orElseThrow().getBulkheadConfig();
    return new Resolved(List.of(c.getMaxThreadPoolSize(), c.getQueueCapacity()), null);
  }

  /** Returns the shortest and longest of many waits after each of the first failures. */
  static List<long[]> ranges(IntToLongFunction wait) {
    return IntStream.rangeClosed(1, 4).mapToObj(n -> IntStream.range(0, 1000).mapToLong(i -> wait.applyAsLong(n)).summaryStatistics())
        .map(s -> new long[] {s.getMin(), s.getMax()}).toList();
  }

  @PostMapping("/replay/{name}")
  List<String> replay(@PathVariable String name, @RequestBody List<Replay.Step> steps) throws IllegalAccessException {
    return steps.stream().map(new Replay(breakers.find(name).orElseThrow().getCircuitBreakerConfig())::run).toList();
  }

  /** Returns how the breaker counts a client's exception, and whether it is retried. Status 0 is the time limit. */
  @GetMapping("/exception/{name}/{client}/{status}")
  List<Object> exception(@PathVariable String name, @PathVariable String client, @PathVariable int status) {
    Throwable e = status == 0 ? new TimeoutException() : client.equals("feign") ? feign(status) : rest(status);
    var c = breakers.find(name).orElseThrow().getCircuitBreakerConfig();
    return List.of(c.getIgnoreExceptionPredicate().test(e) ? "bad-request" : c.getRecordExceptionPredicate().test(e) ? "failure" : "success",
        retries.find(name).orElseThrow().getRetryConfig().getExceptionPredicate().test(e));
  }

  static Throwable feign(int status) {
    var request = Request.create(Request.HttpMethod.GET, "/", Map.of(), null, null, null);
    return FeignException.errorStatus("", Response.builder().status(status).request(request).build());
  }

  static Throwable rest(int status) {
    var code = HttpStatusCode.valueOf(status);
    return status < 500 ? HttpClientErrorException.create(code, "", HttpHeaders.EMPTY, null, null)
        : HttpServerErrorException.create(code, "", HttpHeaders.EMPTY, null, null);
  }
}
