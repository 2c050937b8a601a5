//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"path"
	"strconv"
	"time"

	"github.com/virga/virga/client"
	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/rpc"
	"github.com/virga/virga/service"
)

// What the children log, with a call's number, for the ledger.
const (
	runMessage     = "call started"
	takenMessage   = "order taken" // as the user centre itself says
	damagedMessage = "upload damaged"
)

const (
	eventStream = "text/event-stream"
	eventPeriod = 100 * time.Millisecond
	// failingAnswer is the body of the route that always fails.
	failingAnswer = "this route always fails"
	// failingCommand is the shop's breaker for that route.
	failingCommand = "Campaign#Fail"
)

// extend adds the campaign's routes to one of the shop's services, and has it log
// each call that it starts on. Every such path ends with the call's number.
func extend(app service.App, mount func(context.Context, *http.ServeMux, *service.Service)) service.App {
	build := app.Build
	app.Modules = append(app.Modules, rpc.Module())
	app.Build = func(svc *service.Service) (http.Handler, error) {
		own, err := build(svc)
		if err != nil {
			return nil, err
		}
		serving, drain := context.WithCancel(context.Background())
		svc.OnDrain(drain)
		if err := serveGRPC(serving, svc); err != nil {
			return nil, err
		}
		mux := http.NewServeMux()
		mux.Handle("/", own)
		mount(serving, mux, svc)
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if number := numberOf(r); number > 0 {
				svc.Logger().Info(runMessage, "number", number)
			}
			mux.ServeHTTP(w, r)
		}), nil
	}
	return app
}

func numberOf(r *http.Request) int64 {
	number, _ := strconv.ParseInt(path.Base(r.URL.Path), 10, 64) // zero if it has none
	return number
}

// parameter returns a number that the load has put in the query.
func parameter(r *http.Request, name string) int64 {
	value, _ := strconv.ParseInt(r.URL.Query().Get(name), 10, 64)
	return value
}

// untilDrain ends a handler's context when serving ends, as a stream's must.
func untilDrain(serving context.Context, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(serving, cancel)()
		next(w, r.WithContext(ctx))
	}
}

// mountShop passes the campaign's routes on to the user centre.
func mountShop(serving context.Context, mux *http.ServeMux, svc *service.Service) {
	mux.Handle("/campaign/", relay(svc.Client()))
	mux.Handle("GET /campaign/stream/{number}", untilDrain(serving, relay(svc.Client())))

	api := client.NewAPI(svc.Client(), "Campaign", string(users))
	fail := client.NewMethod[struct{}, struct{}](api, "Fail", "GET /campaign/fail", func(*client.Request, struct{}) {})
	mux.HandleFunc("GET /campaign/fail", func(w http.ResponseWriter, r *http.Request) {
		if _, err := fail.Call(r.Context(), struct{}{}); err != nil {
			http.Error(w, failingAnswer, http.StatusServiceUnavailable)
		}
	})
}

// relay streams a request to the user centre, and its answer back. Unlike
// httputil.ReverseProxy it adds no httptrace, which would change the transport.
func relay(c *client.Client) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		req, err := http.NewRequestWithContext(r.Context(), r.Method, "http://"+string(users)+r.URL.RequestURI(), nil)
		if err != nil {
			httpapi.WriteError(w, r, err)
			return
		}
		if r.ContentLength != 0 {
			req.Body, req.ContentLength = r.Body, r.ContentLength
		}
		req.Header["Accept"] = r.Header["Accept"]
		resp, err := c.RoundTrip(req)
		if err != nil {
			httpapi.WriteError(w, r, err)
			return
		}
		defer resp.Body.Close()
		for _, name := range []string{"Content-Type", "Content-Length"} {
			w.Header()[name] = resp.Header[name]
		}
		w.WriteHeader(resp.StatusCode)
		if _, err := io.Copy(flusher{w}, resp.Body); err != nil {
			panic(http.ErrAbortHandler)
		}
	}
}

// A flusher sends each write at once.
type flusher struct{ w http.ResponseWriter }

func (f flusher) Write(p []byte) (int, error) {
	n, err := f.w.Write(p)
	if err != nil {
		return n, err
	}
	return n, http.NewResponseController(f.w).Flush()
}

// mountUsers serves the campaign's routes.
func mountUsers(serving context.Context, mux *http.ServeMux, svc *service.Service) {
	mux.Handle("GET /campaign/stream/{number}", untilDrain(serving, serveStream))
	mux.HandleFunc("GET /campaign/poll/{number}", servePoll)
	mux.HandleFunc("GET /campaign/download/{number}", serveDownload)
	mux.Handle("POST /campaign/upload/{number}", serveUpload(svc.Logger()))
	mux.HandleFunc("GET /campaign/fail", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, failingAnswer, http.StatusInternalServerError)
	})
}

func event(number int64, i int) string { return fmt.Sprintf("data: %d %d\n\n", number, i) }

func serveStream(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", eventStream)
	for i := 0; ; i++ {
		_, err := io.WriteString(flusher{w}, event(numberOf(r), i))
		if err != nil || sleep(r.Context(), eventPeriod) != nil {
			return
		}
	}
}

// servePoll answers at a fixed time, as if news came then, so a retry does not
// start the wait again.
func servePoll(w http.ResponseWriter, r *http.Request) {
	if err := sleep(r.Context(), time.Until(time.UnixMilli(parameter(r, "until")))); err != nil {
		httpapi.WriteError(w, r, err)
		return
	}
	_, _ = io.WriteString(w, event(numberOf(r), 0))
}

func serveDownload(w http.ResponseWriter, r *http.Request) {
	size := parameter(r, "size")
	w.Header().Set("Content-Length", strconv.FormatInt(size, 10))
	_, _ = io.Copy(w, content(numberOf(r), size)) // the client checks what arrives
}

// serveUpload reads at the rate that the query gives, and applies a whole body.
func serveUpload(log *slog.Logger) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		number := numberOf(r)
		body := throttle(r.Body, parameter(r, "rate"), func() bool { return true })
		switch err := verify(body, number, parameter(r, "size")); {
		case err == nil:
			log.Info(takenMessage, "number", number)
			w.WriteHeader(http.StatusNoContent)
		case errors.Is(err, errDamaged):
			log.Info(damagedMessage, "number", number)
			fallthrough
		default:
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	}
}
