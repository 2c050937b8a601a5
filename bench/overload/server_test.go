package overload

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/virga/virga/service"
)

const (
	poolSize, poolTime = 8, 20 * time.Millisecond
	rounds             = 2_500_000 // a few milliseconds

	// childKey holds virga.shed.enabled in the process that serves.
	childKey = "OVERLOAD_SHED"
)

func TestMain(m *testing.M) {
	if shed := os.Getenv(childKey); shed != "" {
		if err := serve(shed); err != nil {
			log.Fatal(err)
		}
		return
	}
	m.Run()
}

// serve prints the service's URL, and runs it until standard input is closed.
func serve(shed string) error {
	svc, err := service.New(context.Background(), "overload",
		service.WithArgs("--server.port=0", "--virga.shed.enabled="+shed), service.WithEnviron(), service.WithLogOutput(os.Stderr))
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/ping", func(http.ResponseWriter, *http.Request) {})
	mux.Handle("/cpu", compute(rounds))
	mux.Handle("/long-cpu", compute(6*rounds)) // long enough to be preempted
	mux.Handle("/pool", pool(poolSize))
	mux.Handle("/small-pool", pool(poolSize/4))
	go func() { log.Fatal(svc.Run(context.Background(), mux)) }()
	fmt.Println(svc.URL())
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

func pool(size int) http.HandlerFunc {
	places := make(chan struct{}, size)
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		select {
		case places <- struct{}{}:
			time.Sleep(poolTime)
			<-places
		case <-r.Context().Done():
			w.WriteHeader(http.StatusGatewayTimeout)
		}
	}
}

// compute keeps to registers. Work that uses the stack, as a hash does, runs a
// tenth faster or slower with the depth at which it is called.
func compute(rounds int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		size, _ := io.Copy(io.Discard, r.Body)
		x := uint64(size) + 1
		for range rounds {
			x = (x ^ x>>29) * 0xbf58476d1ce4e5b9
		}
		fmt.Fprint(w, x)
	}
}

type server struct {
	url  string
	pid  int
	stop func()
}

func start(b *testing.B, shed bool) *server {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), childKey+"="+strconv.FormatBool(shed), "GOMAXPROCS=1")
	if testing.Verbose() {
		cmd.Stderr = os.Stderr
	}
	in, err := cmd.StdinPipe()
	if err != nil {
		b.Fatal(err)
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		b.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	s := &server{pid: cmd.Process.Pid, stop: sync.OnceFunc(func() {
		_ = in.Close()
		_ = cmd.Process.Kill() // it may have a long backlog
		_ = cmd.Wait()
	})}
	b.Cleanup(s.stop)
	lines := bufio.NewScanner(out)
	if !lines.Scan() {
		b.Fatal("the service did not start; -v shows why")
	}
	s.url = lines.Text()
	return s
}

// usage is how long a process has run, and has been kept from running.
type usage struct{ ran, waited time.Duration }

// available returns the processor time that the process could have had since
// before: what it ran for, and the same share of any time that it sat idle.
func (u usage) available(before usage, elapsed time.Duration) time.Duration {
	ran := u.ran - before.ran
	wanted := min(max(ran+u.waited-before.waited, 1), elapsed)
	return time.Duration(float64(ran) * float64(elapsed) / float64(wanted))
}

// usage does not ask the service, which may be too busy to answer.
func (s *server) usage(b *testing.B) (total usage) {
	dir := fmt.Sprintf("/proc/%d/task/", s.pid)
	threads, err := os.ReadDir(dir)
	if err != nil {
		b.Skip("this needs Linux's /proc:", err)
	}
	for _, thread := range threads {
		var ran, waited time.Duration
		text, err := os.ReadFile(dir + thread.Name() + "/schedstat")
		if err == nil {
			_, err = fmt.Sscan(string(text), &ran, &waited)
		}
		if err != nil {
			b.Fatal(err)
		}
		total = usage{total.ran + ran, total.waited + waited}
	}
	return total
}
