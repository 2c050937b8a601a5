package app;

import com.google.protobuf.ByteString;
import io.grpc.Channel;
import io.grpc.Metadata;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import io.grpc.health.v1.HealthCheckRequest;
import io.grpc.health.v1.HealthGrpc;
import io.grpc.stub.MetadataUtils;
import io.grpc.stub.StreamObserver;
import io.grpc.testing.integration.Messages.*;
import io.grpc.testing.integration.TestServiceGrpc;
import java.util.Arrays;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Function;
import net.devh.boot.grpc.client.channelfactory.GrpcChannelFactory;
import net.devh.boot.grpc.client.nameresolver.NameResolverRegistration;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.RestController;

/** Makes calls on a named channel, and reports what it got. */
@RestController
class Caller {
  private static final int[] SIZES = {31415, 9, 700_000};

  private final GrpcChannelFactory channels;

  /** The registration is a lazy bean, and adds the scheme discovery:. */
  Caller(GrpcChannelFactory channels, NameResolverRegistration registration) {
    this.channels = channels;
  }

  @GetMapping("/call/{channel}")
  String call(@PathVariable String channel) throws InterruptedException {
    Channel c = channels.createChannel(channel);
    try {
      var health = HealthGrpc.newBlockingStub(c).check(HealthCheckRequest.getDefaultInstance()).getStatus();
      return String.join("\n", "health " + health, unary(c), failure(c), upload(c), download(c), duplex(c), deadline(c));
    } catch (StatusRuntimeException e) {
      return describe(e);
    }
  }

  private static String unary(Channel c) {
    var headerKey = Metadata.Key.of("x-grpc-test-echo-initial", Metadata.ASCII_STRING_MARSHALLER);
    var trailerKey = Metadata.Key.of("x-grpc-test-echo-trailing-bin", Metadata.BINARY_BYTE_MARSHALLER);
    var sent = new Metadata();
    sent.put(headerKey, "first");
    sent.put(trailerKey, new byte[] {0, -1});
    AtomicReference<Metadata> header = new AtomicReference<>(), trailer = new AtomicReference<>();
    var answer = TestServiceGrpc.newBlockingStub(c)
        .withInterceptors(MetadataUtils.newAttachHeadersInterceptor(sent), MetadataUtils.newCaptureMetadataInterceptor(header, trailer))
        .unaryCall(SimpleRequest.newBuilder().setResponseSize(314159).setPayload(payload(271828)).build());
    return "unary " + answer.getPayload().getBody().size() + " " + header.get().get(headerKey) + " " + Arrays.toString(trailer.get().get(trailerKey));
  }

  private static String failure(Channel c) {
    var status = EchoStatus.newBuilder().setCode(Status.Code.NOT_FOUND.value()).setMessage("100% \u263a");
    try {
      return "failure " + TestServiceGrpc.newBlockingStub(c).unaryCall(SimpleRequest.newBuilder().setResponseStatus(status).build());
    } catch (StatusRuntimeException e) {
      return "failure " + describe(e);
    }
  }

  private static String upload(Channel c) throws InterruptedException {
    var got = new Recorder<>(StreamingInputCallResponse::getAggregatedPayloadSize);
    var requests = TestServiceGrpc.newStub(c).streamingInputCall(got);
    for (int size : SIZES) {
      requests.onNext(StreamingInputCallRequest.newBuilder().setPayload(payload(size)).build());
    }
    requests.onCompleted();
    return "upload" + got.next() + got.next();
  }

  private static String download(Channel c) throws InterruptedException {
    var got = sizes();
    TestServiceGrpc.newStub(c).streamingOutputCall(ask(SIZES), got);
    return "download" + got.next() + got.next() + got.next() + got.next();
  }

  private static String duplex(Channel c) throws InterruptedException {
    var got = sizes();
    var requests = TestServiceGrpc.newStub(c).fullDuplexCall(got);
    String line = "duplex";
    for (int size : SIZES) {
      requests.onNext(ask(size));
      line += got.next();
    }
    requests.onCompleted();
    return line + got.next();
  }

  private static String deadline(Channel c) throws InterruptedException {
    var got = sizes();
    TestServiceGrpc.newStub(c).withDeadlineAfter(200, TimeUnit.MILLISECONDS).fullDuplexCall(got);
    return "deadline" + got.next();
  }

  private static Payload payload(int size) {
    return Payload.newBuilder().setBody(ByteString.copyFrom(new byte[size])).build();
  }

  private static StreamingOutputCallRequest ask(int... sizes) {
    var request = StreamingOutputCallRequest.newBuilder();
    for (int size : sizes) {
      request.addResponseParametersBuilder().setSize(size);
    }
    return request.build();
  }

  private static String describe(StatusRuntimeException e) {
    return e.getStatus().getCode() + ": " + e.getStatus().getDescription();
  }

  private static Recorder<StreamingOutputCallResponse> sizes() {
    return new Recorder<>(response -> response.getPayload().getBody().size());
  }

  /** Queues a number for each message of a stream, and then its status code. */
  private static class Recorder<T> implements StreamObserver<T> {
    private final LinkedBlockingQueue<Object> events = new LinkedBlockingQueue<>();
    private final Function<T, Integer> number;

    Recorder(Function<T, Integer> number) {
      this.number = number;
    }

    String next() throws InterruptedException {
      return " " + events.poll(30, TimeUnit.SECONDS);
    }

    @Override
    public void onNext(T message) {
      events.add(number.apply(message));
    }

    @Override
    public void onError(Throwable t) {
      events.add(Status.fromThrowable(t).getCode());
    }

    @Override
    public void onCompleted() {
      events.add(Status.Code.OK);
    }
  }
}
