// Package grpc has grpc-java and grpcurl call a virga service, and virga call grpc-java,
// directly and through the gateway. They find each other in Eureka.
package grpc

import (
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/virga/virga/internal/platform/servers"
	"github.com/virga/virga/internal/test/grpctest"
	"github.com/virga/virga/internal/test/spring"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/rpc"
	"github.com/virga/virga/service"
	"github.com/virga/virga/service/servicetest"
)

func provider(name string) service.App {
	return service.App{Name: name, Modules: []service.Module{rpc.Module()}, Build: func(svc *service.Service) (http.Handler, error) {
		server, err := rpc.NewServer(svc)
		if err != nil {
			return nil, err
		}
		pb.RegisterTestServiceServer(server, grpctest.Server{})
		return http.NewServeMux(), nil
	}}
}

// gatewayTo starts a gateway that sends every gRPC call to a service, and returns its address.
func gatewayTo(fleet *servicetest.Fleet, name string, keys ...string) string {
	const route = "spring.cloud.gateway.server.webflux.routes[0]."
	keys = append(keys, route+"id=grpc", route+"uri=lb://"+name, route+"predicates[0]=Path=/grpc.*/**")
	return fleet.Start(servers.Gateway(), keys...).Service().Addr()
}

// needsToken makes a gateway refuse every call of these tests.
const needsToken = "virga.gateway.auth.jwt.secret=a-secret-of-at-least-thirty-two-bytes"

const javaSees = `health SERVING
unary 314159 first [0, -1]
failure NOT_FOUND: 100% ☺
upload 731424 OK
download 31415 9 700000 OK
duplex 31415 9 700000 OK
deadline DEADLINE_EXCEEDED`

func TestGRPCJava(t *testing.T) {
	spring.Require(t, "java")
	t.Parallel()
	fleet := servicetest.New(t)
	fleet.Start(provider("shared-port"))
	fleet.Start(provider("own-port"), "spring.grpc.server.port=0") // Java finds it only in the metadata
	keys := []string{
		"spring.application.name=java", "grpc.server.address=127.0.0.1", fmt.Sprint("grpc.server.port=", testkit.FreePort(t)),
		"eureka.client.service-url.defaultZone=" + fleet.Registry().URL() + "/eureka/", "eureka.instance.hostname=127.0.0.1",
		"eureka.instance.ip-address=127.0.0.1", "grpc.client.GLOBAL.negotiation-type=plaintext",
	}
	channels := map[string]struct{ address, want string }{
		"shared":  {"discovery:///shared-port", javaSees},
		"own":     {"discovery:///own-port", javaSees},
		"gateway": {"static://" + gatewayTo(fleet, "own-port"), javaSees},
		"guarded": {"static://" + gatewayTo(fleet, "own-port", needsToken), "UNAUTHENTICATED: valid credentials are required"},
	}
	for name, c := range channels {
		keys = append(keys, "grpc.client."+name+".address="+c.address)
	}
	java := spring.Boot3.Start(t, "app", keys...)

	for name, c := range channels {
		t.Run("Java calls "+name, func(t *testing.T) {
			if status, got := testkit.Answer(http.Get(java.URL + "/call/" + name)); got != c.want {
				t.Errorf("got %d:\n%s\nwant:\n%s", status, got, c.want)
			}
		})
	}

	call := func(t *testing.T, conn grpc.ClientConnInterface) {
		testkit.Eventually(t, "Java to be listed", func() bool {
			_, err := pb.NewTestServiceClient(conn).EmptyCall(t.Context(), &pb.Empty{})
			return err == nil
		})
		grpctest.Exercise(t, conn)
	}
	t.Run("virga calls Java", func(t *testing.T) { call(t, fleet.Conn("java")) })
	t.Run("the gateway calls Java", func(t *testing.T) {
		conn, err := grpc.NewClient(gatewayTo(fleet, "java"), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		call(t, conn)
	})
}

func TestGrpcurl(t *testing.T) {
	grpcurl := spring.Require(t, "grpcurl")
	t.Parallel()
	fleet := servicetest.New(t)
	direct := fleet.Start(provider("closed")).Service().Addr()
	fleet.Start(provider("open"), "virga.security.anonymous=true")
	expect := func(addr, data, method, want string) {
		t.Helper()
		out, _ := exec.CommandContext(t.Context(), grpcurl, "-plaintext", "-d", data, addr, method).CombinedOutput() // a failure shows in out
		if got := strings.Join(strings.Fields(string(out)), " "); !strings.Contains(got, want) {
			t.Errorf("%s: got %s\nwant %s", method, got, want)
		}
	}
	const tests = "grpc.testing.TestService/"
	for _, addr := range []string{direct, gatewayTo(fleet, "open")} {
		expect(addr, "", "list", "grpc.testing.TestService")
		expect(addr, "{}", "grpc.health.v1.Health/Check", `"SERVING"`)
		expect(addr, `{"responseSize":3}`, tests+"UnaryCall", `"body": "AAAA"`)
		expect(addr, `{"responseStatus":{"code":5,"message":"gone"}}`, tests+"UnaryCall", "Code: NotFound Message: gone")
		expect(addr, `{"payload":{"body":"AAAA"}} {"payload":{"body":"AAAA"}}`, tests+"StreamingInputCall", ": 6 }")
		expect(addr, `{"responseParameters":[{"size":3},{"size":6}]}`, tests+"StreamingOutputCall", `"AAAA" } } { "payload": { "body": "AAAAAAAA"`)
		expect(addr, `{"responseParameters":[{"size":3}]} {"responseParameters":[{"size":6}]}`, tests+"FullDuplexCall", `"AAAA" } } { "payload": { "body": "AAAAAAAA"`)
	}
	// Reflection is management, and a call through a gateway is not a local one.
	expect(gatewayTo(fleet, "closed"), "", "list", "Failed to list services")
}
