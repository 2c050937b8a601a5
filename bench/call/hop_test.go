package call_test

import (
	"context"
	"net"
	"net/http"
	"testing"

	khttp "github.com/go-kratos/kratos/v2/transport/http"

	"github.com/virga/virga/bench/handler"
	"github.com/virga/virga/bench/internal/rig"
	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/service"
)

func TestMain(m *testing.M) {
	rig.Main(m, map[string]func([]string) error{"virga": virgaHop, "kratos": kratosHop})
}

// Each hop listens on args[0], and answers with what it gets from args[1].

func virgaHop(args []string) error {
	_, port, _ := net.SplitHostPort(args[0])
	app := service.App{Name: "hop", Build: func(svc *service.Service) (http.Handler, error) {
		mux := http.NewServeMux()
		handler.MountUsers(mux, handler.NewUsersClient(svc.Client(), handler.UsersFallback{}))
		return mux, nil
	}}
	service.Main(app, service.WithEnviron(), service.WithArgs("--server.port="+port, "--users.ribbon.listOfServers="+args[1]))
	return nil
}

func kratosHop(args []string) error {
	c, err := khttp.NewClient(context.Background(), khttp.WithEndpoint(args[1]), khttp.WithTimeout(timeout),
		khttp.WithTransport(&http.Transport{MaxIdleConnsPerHost: 1024, DisableCompression: true}))
	if err != nil {
		return err
	}
	srv := khttp.NewServer(khttp.Timeout(timeout))
	srv.Route("/").GET("/get/{id}", func(ctx khttp.Context) error {
		var in struct {
			ID   int64  `json:"id"`
			Lang string `json:"lang"`
		}
		if err := ctx.BindQuery(&in); err != nil {
			return err
		}
		if err := ctx.BindVars(&in); err != nil {
			return err
		}
		user, err := kratosGet(c)(ctx, in.ID, in.Lang)
		if err != nil {
			return err
		}
		return ctx.Result(http.StatusOK, user)
	})
	return http.ListenAndServe(args[0], srv)
}

// BenchmarkHop reports the CPU time of a service that answers each request by
// calling another, within the deadline that came with the request.
func BenchmarkHop(b *testing.B) {
	for _, upstream := range []struct{ name, addr string }{{"sized", rig.Upstream(b)}, {"chunked", rig.ChunkingUpstream(b)}} {
		for _, hop := range []string{"virga", "kratos"} {
			b.Run(upstream.name+"/"+hop, func(b *testing.B) {
				addr := testkit.FreeAddr(b)
				url := "http://" + addr + "/get/11?lang=en"
				pid := rig.Start(b, rig.Child(b, hop, addr, upstream.addr), url)
				req, err := http.NewRequestWithContext(b.Context(), http.MethodGet, url, nil)
				if err != nil {
					b.Fatal(err)
				}
				httpapi.SetTimeout(req.Header, timeout)
				rig.Measure(b, pid, rig.Connections(b, 64, rig.User, req))
			})
		}
	}
}
