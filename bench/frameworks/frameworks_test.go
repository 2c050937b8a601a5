// Package frameworks tests popular routers and protocol libraries under
// service.Main. It is in this module so that users of virga do not download them.
package frameworks

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"
	"github.com/gorilla/websocket"
	"github.com/labstack/echo/v4"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/virga/virga/bench/internal/rig"
	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/service"
)

func TestMain(m *testing.M) {
	programs := map[string]func([]string) error{}
	for name, build := range map[string]func() http.Handler{
		"gin": ginRouter, "echo": echoRouter, "chi": chiRouter, "connect": connectServer,
	} {
		programs[name] = func(args []string) error {
			app := service.App{Name: name, Build: func(*service.Service) (http.Handler, error) { return build(), nil }}
			service.Main(app, service.WithEnviron(), service.WithArgs(args...))
			return nil
		}
	}
	rig.Main(m, programs)
}

// start runs a program in a process of its own, and returns its URL.
func start(t *testing.T, program string) string {
	t.Helper()
	port := testkit.FreePort(t)
	url := fmt.Sprint("http://127.0.0.1:", port)
	// The router is asked for /health first, so this also tests its "no such route".
	rig.Start(t, rig.Child(t, program, fmt.Sprint("--server.port=", port), "--server.http2.enabled=true"), url+"/health")
	return url
}

// eachProtocol runs check with a client of HTTP/1.1 and one of HTTP/2.
func eachProtocol(t *testing.T, check func(t *testing.T, c *http.Client, http2 bool)) {
	t.Helper()
	for name, http2 := range map[string]bool{"http1": false, "http2": true} {
		t.Run(name, func(t *testing.T) {
			transport := &http.Transport{Protocols: new(http.Protocols)}
			transport.Protocols.SetHTTP1(!http2)
			transport.Protocols.SetUnencryptedHTTP2(http2)
			defer transport.CloseIdleConnections()
			check(t, &http.Client{Transport: withDeadline{transport}, Timeout: testkit.MaxWait}, http2)
		})
	}
}

// withDeadline sends the header that every virga client sends.
type withDeadline struct{ http.RoundTripper }

func (d withDeadline) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	httpapi.SetTimeout(r.Header, testkit.MaxWait)
	return d.RoundTripper.RoundTrip(r)
}

// Each router has the same routes. /events sends events until its client leaves,
// and /ended answers once for each stream that has ended.

const eventInterval = 10 * time.Millisecond

func ginRouter() http.Handler {
	gin.SetMode(gin.ReleaseMode)
	router, ended := gin.New(), make(chan string, 1)
	router.POST("/users/:id", func(c *gin.Context) { c.String(http.StatusCreated, c.Param("id")+c.PostForm("name")) })
	router.GET("/events", func(c *gin.Context) {
		// Only CloseNotify ends this stream.
		c.Stream(func(w io.Writer) bool {
			fmt.Fprintln(w, "event")
			time.Sleep(eventInterval)
			return true
		})
		ended <- "ended"
	})
	router.GET("/ended", func(c *gin.Context) { c.String(http.StatusOK, <-ended) })
	router.GET("/panic", func(*gin.Context) { panic("a secret") })
	router.GET("/socket", gin.WrapF(echoMessage))
	return router
}

func echoRouter() http.Handler {
	router, ended := echo.New(), make(chan string, 1)
	router.POST("/users/:id", func(c echo.Context) error { return c.String(http.StatusCreated, c.Param("id")+c.FormValue("name")) })
	router.GET("/events", echo.WrapHandler(sendEvents(ended)))
	router.GET("/ended", func(c echo.Context) error { return c.String(http.StatusOK, <-ended) })
	router.GET("/panic", func(echo.Context) error { panic("a secret") })
	router.GET("/socket", echo.WrapHandler(http.HandlerFunc(echoMessage)))
	return router
}

func chiRouter() http.Handler {
	router, ended := chi.NewRouter(), make(chan string, 1)
	// Both wrap the writer, according to the methods that it has.
	router.Use(middleware.Logger, middleware.Compress(1))
	router.Post("/users/{id}", func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusCreated)
		_, _ = io.Copy(w, io.MultiReader(strings.NewReader(chi.URLParam(r, "id")), strings.NewReader(r.FormValue("name"))))
	})
	router.Get("/events", sendEvents(ended))
	router.Get("/ended", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, <-ended) })
	router.Get("/panic", func(http.ResponseWriter, *http.Request) { panic("a secret") })
	router.Get("/socket", echoMessage)
	return router
}

func sendEvents(ended chan<- string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "event")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
		ended <- "ended"
	}
}

func echoMessage(w http.ResponseWriter, r *http.Request) {
	conn, err := new(websocket.Upgrader).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	defer conn.Close()
	if kind, message, err := conn.ReadMessage(); err == nil {
		_ = conn.WriteMessage(kind, message)
	}
}

func TestRouters(t *testing.T) {
	for _, name := range []string{"gin", "echo", "chi"} {
		t.Run(name, func(t *testing.T) {
			url := start(t, name)
			eachProtocol(t, func(t *testing.T, c *http.Client, _ bool) { checkRoutes(t, c, url) })
			checkWebSocket(t, "ws"+strings.TrimPrefix(url, "http")+"/socket")
		})
	}
}

func checkRoutes(t *testing.T, c *http.Client, url string) {
	t.Helper()
	if status, body := testkit.Answer(c.PostForm(url+"/users/7", map[string][]string{"name": {"Ada"}})); status != 201 || body != "7Ada" {
		t.Errorf("a form: %d %s", status, body)
	}
	if status, body := testkit.Answer(c.Get(url + "/panic")); status != 500 || strings.Contains(body, "secret") {
		t.Errorf("a panic: %d %s", status, body)
	}
	resp, err := c.Get(url + "/events")
	if err != nil {
		t.Fatal(err)
	}
	if event, err := bufio.NewReader(resp.Body).ReadString('\n'); event != "event\n" {
		t.Errorf("a stream: %q, %v", event, err)
	}
	_ = resp.Body.Close()
	if status, body := testkit.Answer(c.Get(url + "/ended")); body != "ended" {
		t.Errorf("the end of a stream: %d %s", status, body)
	}
}

func checkWebSocket(t *testing.T, url string) {
	t.Helper()
	conn, resp, err := new(websocket.Dialer).DialContext(t.Context(), url, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	defer conn.Close()
	_ = conn.SetReadDeadline(time.Now().Add(testkit.MaxWait))
	want := strings.Repeat("hello", 20_000)
	if err := conn.WriteMessage(websocket.TextMessage, []byte(want)); err != nil {
		t.Fatal(err)
	}
	if _, got, err := conn.ReadMessage(); string(got) != want {
		t.Errorf("a WebSocket: %d bytes, %v", len(got), err)
	}
}

type text = wrapperspb.StringValue

const unary, serverStream, bidiStream = "/test.Words/Upper", "/test.Words/Split", "/test.Words/Repeat"

func connectServer() http.Handler {
	mux := http.NewServeMux()
	mux.Handle(unary, connect.NewUnaryHandler(unary, func(_ context.Context, req *connect.Request[text]) (*connect.Response[text], error) {
		return connect.NewResponse(wrapperspb.String(strings.ToUpper(req.Msg.Value))), nil
	}))
	mux.Handle(serverStream, connect.NewServerStreamHandler(serverStream, func(_ context.Context, req *connect.Request[text], stream *connect.ServerStream[text]) error {
		for word := range strings.FieldsSeq(req.Msg.Value) {
			if err := stream.Send(wrapperspb.String(word)); err != nil {
				return err
			}
		}
		return connect.NewError(connect.CodeOutOfRange, errors.New("no more words")) // gRPC sends this in trailers
	}))
	mux.Handle(bidiStream, connect.NewBidiStreamHandler(bidiStream, func(_ context.Context, stream *connect.BidiStream[text, text]) error {
		for {
			message, err := stream.Receive()
			if errors.Is(err, io.EOF) {
				return nil
			}
			if err == nil {
				err = stream.Send(message)
			}
			if err != nil {
				return err
			}
		}
	}))
	return mux
}

func TestConnect(t *testing.T) {
	url := start(t, "connect")
	eachProtocol(t, func(t *testing.T, c *http.Client, http2 bool) {
		for name, protocol := range map[string]connect.ClientOption{
			"connect": connect.WithProtoJSON(), "grpc": connect.WithGRPC(), "grpc-web": connect.WithGRPCWeb(),
		} {
			t.Run(name, func(t *testing.T) {
				checkUnary(t, connect.NewClient[text, text](c, url+unary, protocol))
				checkServerStream(t, connect.NewClient[text, text](c, url+serverStream, protocol))
				if http2 { // connect-go requires it
					checkBidiStream(t, connect.NewClient[text, text](c, url+bidiStream, protocol))
				}
			})
		}
	})
}

func checkUnary(t *testing.T, c *connect.Client[text, text]) {
	t.Helper()
	resp, err := c.CallUnary(t.Context(), connect.NewRequest(wrapperspb.String("ada")))
	if err != nil || resp.Msg.Value != "ADA" {
		t.Errorf("unary: %v, %v", resp, err)
	}
}

func checkServerStream(t *testing.T, c *connect.Client[text, text]) {
	t.Helper()
	stream, err := c.CallServerStream(t.Context(), connect.NewRequest(wrapperspb.String("a b c")))
	if err != nil {
		t.Fatal(err)
	}
	defer stream.Close()
	var got []string
	for stream.Receive() {
		got = append(got, stream.Msg().Value)
	}
	if strings.Join(got, "") != "abc" || connect.CodeOf(stream.Err()) != connect.CodeOutOfRange {
		t.Errorf("server stream: %q, %v", got, stream.Err())
	}
}

func checkBidiStream(t *testing.T, c *connect.Client[text, text]) {
	t.Helper()
	stream := c.CallBidiStream(t.Context())
	for _, word := range []string{"a", "b"} {
		if err := stream.Send(wrapperspb.String(word)); err != nil {
			t.Fatal(err)
		}
		if got, err := stream.Receive(); got.GetValue() != word {
			t.Errorf("bidirectional stream: %v, %v", got, err)
		}
	}
	_ = stream.CloseRequest()
	if _, err := stream.Receive(); !errors.Is(err, io.EOF) {
		t.Errorf("the bidirectional stream ended with %v", err)
	}
	_ = stream.CloseResponse()
}
