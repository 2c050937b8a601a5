package handler

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/go-kratos/kratos/v2/middleware/recovery"
	khttp "github.com/go-kratos/kratos/v2/transport/http"
	"github.com/go-playground/validator/v10"
	"github.com/zeromicro/go-zero/core/conf"
	"github.com/zeromicro/go-zero/core/logx"
	"github.com/zeromicro/go-zero/rest"
	"github.com/zeromicro/go-zero/rest/httpx"

	"github.com/virga/virga/httpapi"
)

// Each server routes, binds, sets a deadline, recovers from panics and encodes,
// and does nothing else: no logs, metrics, traces or shedding.

func virgaServer() (http.Handler, error) {
	mux := http.NewServeMux()
	MountUsers(mux, Echo{})
	return mux, nil
}

// kratosServer has the shape of Kratos's generated code, with plain structs in
// place of protobuf messages.
func kratosServer() (http.Handler, error) {
	srv := khttp.NewServer(khttp.Middleware(recovery.Recovery()))
	type getRequest struct {
		ID   int64  `json:"id"`
		Lang string `json:"lang"`
	}
	finish := func(ctx khttp.Context, operation string, in any, serve func(context.Context, any) (any, error)) error {
		khttp.SetOperation(ctx, operation)
		out, err := ctx.Middleware(serve)(ctx, in)
		if err != nil {
			return err
		}
		return ctx.Result(http.StatusOK, out)
	}
	r := srv.Route("/")
	r.GET("/get/{id}", func(ctx khttp.Context) error {
		var in getRequest
		if err := ctx.BindQuery(&in); err != nil {
			return err
		}
		if err := ctx.BindVars(&in); err != nil {
			return err
		}
		return finish(ctx, "/Users/Get", &in, func(ctx context.Context, req any) (any, error) {
			return Echo{}.Get(ctx, req.(*getRequest).ID, req.(*getRequest).Lang)
		})
	})
	r.POST("/users", func(ctx khttp.Context) error {
		var in User
		if err := ctx.Bind(&in); err != nil {
			return err
		}
		return finish(ctx, "/Users/Create", &in, func(ctx context.Context, req any) (any, error) {
			return Echo{}.Create(ctx, *req.(*User))
		})
	})
	return srv, nil
}

func goZeroServer() (http.Handler, error) {
	logx.Disable()
	var c rest.RestConf
	if err := conf.LoadFromYamlBytes([]byte("Name: users\nHost: 127.0.0.1\nPort: 0\nCpuThreshold: 0"), &c); err != nil {
		return nil, err
	}
	c.Middlewares = rest.MiddlewaresConf{Timeout: true, Recover: true, MaxBytes: true}
	srv := rest.MustNewServer(c)
	answer := func(w http.ResponseWriter, r *http.Request, in any, serve func() (User, error)) {
		err := httpx.Parse(r, in)
		var out User
		if err == nil {
			out, err = serve()
		}
		if err != nil {
			httpx.ErrorCtx(r.Context(), w, err)
			return
		}
		httpx.OkJsonCtx(r.Context(), w, out)
	}
	srv.AddRoute(rest.Route{Method: http.MethodGet, Path: "/get/:id", Handler: func(w http.ResponseWriter, r *http.Request) {
		var in struct {
			ID   int64  `path:"id"`
			Lang string `form:"lang"`
		}
		answer(w, r, &in, func() (User, error) { return Echo{}.Get(r.Context(), in.ID, in.Lang) })
	}})
	srv.AddRoute(rest.Route{Method: http.MethodPost, Path: "/users", Handler: func(w http.ResponseWriter, r *http.Request) {
		var in User
		answer(w, r, &in, func() (User, error) { return Echo{}.Create(r.Context(), in) })
	}})
	rules := validator.New() // go-zero's own tags have no lengths or formats
	srv.AddRoute(rest.Route{Method: http.MethodPost, Path: "/owners", Handler: func(w http.ResponseWriter, r *http.Request) {
		var in Owner
		err := httpx.Parse(r, &in)
		if err == nil {
			err = rules.Struct(&in)
		}
		if err != nil {
			httpx.ErrorCtx(r.Context(), w, err)
			return
		}
		httpx.OkJsonCtx(r.Context(), w, in)
	}})
	serverless, err := rest.NewServerless(srv)
	if err != nil {
		return nil, err
	}
	return http.HandlerFunc(serverless.Serve), nil
}

// humaServer has only the validated route, and no deadline or recovery.
func humaServer() (http.Handler, error) {
	mux, config := http.NewServeMux(), huma.DefaultConfig("users", "1")
	config.CreateHooks = nil // which would add a $schema link to each body
	type message struct{ Body Owner }
	huma.Post(humago.New(mux, config), "/owners", func(_ context.Context, in *message) (*message, error) { return in, nil })
	mux.HandleFunc("GET /get/{id}", func(http.ResponseWriter, *http.Request) {}) // shows that it is up
	return mux, nil
}

// sink is a ResponseWriter that costs next to nothing.
type sink struct {
	bytes.Buffer
	header http.Header
}

func (s *sink) Header() http.Header { return s.header }
func (s *sink) WriteHeader(int)     {}

// serve times a request, and returns the last answer.
func serve(b *testing.B, h http.Handler, method, target, text string) []byte {
	w, body := &sink{header: http.Header{}}, strings.NewReader(text)
	model := httptest.NewRequestWithContext(b.Context(), method, target, body)
	model.Header.Set(httpapi.TimeoutHeader, "5000")
	if text != "" {
		model.Header.Set("Content-Type", "application/json")
	}
	b.ReportAllocs()
	for b.Loop() {
		r := *model
		body.Reset(text)
		r.Body = io.NopCloser(body)
		w.Reset()
		clear(w.header)
		h.ServeHTTP(w, &r)
	}
	return bytes.TrimSpace(w.Bytes())
}

// BenchmarkHandler times what a framework adds to net/http's server, which all
// three share and which is left out.
func BenchmarkHandler(b *testing.B) {
	long := strings.Repeat("x", 100<<10)
	for _, call := range []struct {
		name, method, target, body string
		want                       User
	}{
		{"get", http.MethodGet, "/get/11?lang=en", "", User{11, "en"}},
		{"post", http.MethodPost, "/users", `{"id":11,"name":"Ada"}`, User{11, "Ada"}},
		{"post100KB", http.MethodPost, "/users", `{"id":11,"name":"` + long + `"}`, User{11, long}},
	} {
		for _, server := range []struct {
			name string
			make func() (http.Handler, error)
		}{{"virga", virgaServer}, {"kratos", kratosServer}, {"go-zero", goZeroServer}} {
			b.Run(call.name+"/"+server.name, func(b *testing.B) {
				h, err := server.make()
				if err != nil {
					b.Fatal(err)
				}
				answer := serve(b, h, call.method, call.target, call.body)
				var got User
				if err := json.Unmarshal(answer, &got); err != nil || got != call.want {
					b.Fatalf("got %.80s: %v", answer, err)
				}
			})
		}
	}
}

// BenchmarkForms times a handler that reads a list of visits, in each form that Java may send.
func BenchmarkForms(b *testing.B) {
	h, _ := virgaServer()
	for _, form := range [][2]string{
		{"instant", `{"id":11,"at":"2030-01-31T10:15:30Z","length":"PT1M30S"}`},
		{"local time", `{"id":11,"at":"2030-01-31T10:15:30","length":"PT1M30S"}`},
		{"zoned time", `{"id":11,"at":"2030-01-31T10:15:30+01:00[Europe/Paris]","length":"PT1M30S"}`},
		{"timestamps", `{"id":11,"at":1896084930.000000000,"length":90.000000000}`},
		{"array", `{"id":11,"at":[2030,1,31,10,15,30],"length":"PT1M30S"}`},
		{"quoted number", `{"id":"11","at":"2030-01-31T10:15:30Z","length":"PT1M30S"}`},
	} {
		for _, n := range []int{100, 1000} {
			b.Run(fmt.Sprint(form[0], "/visits=", n), func(b *testing.B) {
				if got := serve(b, h, http.MethodPost, "/visits", "["+strings.Repeat(","+form[1], n)[1:]+"]"); string(got) != fmt.Sprint(n) {
					b.Fatalf("got %.200s", got)
				}
			})
		}
	}
}
