package call_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/virga/virga/bench/handler"
	"github.com/virga/virga/bench/internal/rig"
)

// besideKratos runs a case for virga and for the quickest of its peers.
func besideKratos(b *testing.B, name, addr string, run func(*testing.B, get)) {
	b.Run(name+"/virga", func(b *testing.B) { run(b, virgaClient(b, upstream{addr: addr})) })
	b.Run(name+"/kratos", func(b *testing.B) { run(b, kratosClient(b, upstream{addr: addr})) })
}

// BenchmarkCallers is BenchmarkCall with few callers and with many.
func BenchmarkCallers(b *testing.B) {
	addr := rig.Upstream(b)
	for _, n := range []int{1, 100, 1000} {
		besideKratos(b, fmt.Sprint("callers=", n), addr, func(b *testing.B, get get) {
			rig.Measure(b, os.Getpid(), slices.Repeat([]func(context.Context) error{func(ctx context.Context) error {
				_, err := get(ctx, 11, "en")
				return err
			}}, n))
		})
	}
}

// BenchmarkBodies times one caller fetching answers of growing size from a server
// in the same process.
func BenchmarkBodies(b *testing.B) {
	for _, size := range []int{100, 10_000, 1_000_000, 10_000_000} {
		body := `{"id":11,"name":"` + strings.Repeat("a", size) + `"}`
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.Header().Set("Content-Length", strconv.Itoa(len(body)))
			_, _ = io.WriteString(w, body)
		}))
		b.Cleanup(server.Close)
		besideKratos(b, fmt.Sprint("bytes=", size), server.Listener.Addr().String(), func(b *testing.B, get get) {
			for b.Loop() {
				if user, err := get(b.Context(), 11, "en"); err != nil || len(user.Name) != size {
					b.Fatalf("got %d bytes, %v", len(user.Name), err)
				}
			}
		})
	}
}

// BenchmarkRequests is BenchmarkBodies for the size of what is sent.
func BenchmarkRequests(b *testing.B) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		size, _ := io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"id":%d}`, size)
	}))
	b.Cleanup(server.Close)
	addr := server.Listener.Addr().String()
	kratos := kratosConnection(b, upstream{addr: addr})
	for _, size := range []int{100, 10_000, 1_000_000, 10_000_000} {
		for _, contender := range []struct {
			name   string
			create func(context.Context, handler.User) (handler.User, error)
		}{
			{"virga", virgaUsers(b, upstream{addr: addr}).Create},
			{"kratos", func(ctx context.Context, user handler.User) (created handler.User, err error) {
				err = kratos.Invoke(ctx, http.MethodPost, "/users", user, &created)
				return created, err
			}},
		} {
			b.Run(fmt.Sprint("bytes=", size, "/", contender.name), func(b *testing.B) {
				user := handler.User{Name: strings.Repeat("a", size)}
				for b.Loop() {
					if created, err := contender.create(b.Context(), user); err != nil || created.ID < int64(size) {
						b.Fatalf("%d bytes arrived, %v", created.ID, err)
					}
				}
			})
		}
	}
}
