package app;

import static org.mockito.ArgumentMatchers.any;
import static org.mockito.ArgumentMatchers.anyLong;

import io.github.resilience4j.circuitbreaker.CircuitBreaker;
import io.github.resilience4j.circuitbreaker.CircuitBreakerConfig;
import io.github.resilience4j.circuitbreaker.internal.SchedulerFactory;
import java.time.Clock;
import java.time.Instant;
import java.time.ZoneId;
import java.time.ZoneOffset;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import org.mockito.MockMakers;
import org.mockito.Mockito;
import org.springframework.util.ReflectionUtils;

/** Runs steps through a real breaker, whose clock and scheduler only the steps advance. */
class Replay extends Clock {
  record Step(String op, int call, long millis) {}

  private final CircuitBreaker breaker;
  private final List<Integer> running = new ArrayList<>(); // the generation of each call
  private int generation;
  private long now, due;
  private Runnable task; // a state schedules at most one, which does nothing once that state is over

  Replay(CircuitBreakerConfig config) throws IllegalAccessException {
    var scheduler = mock(ScheduledExecutorService.class);
    Mockito.when(scheduler.schedule(any(Runnable.class), anyLong(), any())).then(call -> {
      task = call.getArgument(0);
      due = now + call.<Long>getArgument(1);
      return null;
    });
    var factory = mock(SchedulerFactory.class);
    Mockito.when(factory.getScheduler()).thenReturn(scheduler);

    config = CircuitBreakerConfig.from(config).build();
    set(config, "clock", this);
    breaker = CircuitBreaker.of("replay", config);
    set(breaker, "clock", this);
    set(breaker, "schedulerFactory", factory);
    breaker.reset();
    breaker.getEventPublisher().onStateTransition(event -> generation++);
  }

  /** Returns whether a call was admitted, the state and the counts. */
  String run(Step step) {
    boolean admitted = false;
    switch (step.op()) {
      case "start" -> {
        admitted = breaker.tryAcquirePermission();
        if (admitted) {
          running.add(generation);
        }
      }
      case "wait" -> advanceTo(now + step.millis());
      default -> finish(step);
    }
    var m = breaker.getMetrics();
    return String.format("%b %s calls=%d failed=%d slow=%d/%d refused=%d rates=%d/%d", admitted, breaker.getState(),
        m.getNumberOfBufferedCalls(), m.getNumberOfFailedCalls(), m.getNumberOfSlowCalls(), m.getNumberOfSlowFailedCalls(),
        m.getNumberOfNotPermittedCalls(), (int) m.getFailureRate(), (int) m.getSlowCallRate());
  }

  private void finish(Step step) {
    // virga drops the outcome of a call that began in an earlier state.
    if (running.isEmpty() || running.remove(step.call() % running.size()) != generation) {
      return;
    }
    switch (step.op()) {
      case "succeed" -> breaker.onSuccess(step.millis(), TimeUnit.MILLISECONDS);
      case "fail" -> breaker.onError(step.millis(), TimeUnit.MILLISECONDS, new RuntimeException());
      default -> breaker.releasePermission();
    }
  }

  private void advanceTo(long end) {
    while (task != null && due <= end) {
      Runnable next = task;
      task = null;
      now = due;
      next.run();
    }
    now = end;
  }

  private static <T> T mock(Class<T> type) {
    return Mockito.mock(type, Mockito.withSettings().mockMaker(MockMakers.SUBCLASS).stubOnly());
  }

  /** Sets a private field, if this version of Resilience4j has it. */
  private static void set(Object target, String name, Object value) throws IllegalAccessException {
    var field = ReflectionUtils.findField(target.getClass(), name);
    if (field != null) {
      field.setAccessible(true);
      field.set(target, value);
    }
  }

  @Override public Instant instant() { return Instant.ofEpochMilli(now); }
  @Override public ZoneId getZone() { return ZoneOffset.UTC; }
  @Override public Clock withZone(ZoneId zone) { return this; }
}
