package service_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/virga/virga/internal/test/testkit"
)

const clientTimeout = 300 * time.Millisecond

// eachProtocol serves handler with a short client timeout.
func eachProtocol(t *testing.T, handler http.HandlerFunc, check func(c *http.Client, url string)) {
	t.Parallel()
	svc := launch(t, ledger(handler), "--server.http2.enabled=true", fmt.Sprint("--virga.server.client-timeout=", clientTimeout))
	for _, http2 := range []bool{false, true} {
		transport := &http.Transport{Protocols: new(http.Protocols)}
		transport.Protocols.SetHTTP1(!http2)
		transport.Protocols.SetUnencryptedHTTP2(http2)
		check(&http.Client{Transport: transport, Timeout: testkit.MaxWait}, svc.URL())
		transport.CloseIdleConnections()
	}
}

// A drip gives one byte after each pause, and ends when none is left.
type drip struct {
	pause time.Duration
	left  int
}

func (d *drip) Read(p []byte) (int, error) {
	if d.left--; d.left < 0 {
		return 0, io.EOF
	}
	time.Sleep(d.pause)
	return copy(p, "x"), nil
}

func TestABodyThatTricklesIsCutOffUnlessTheHandlerAllowsIt(t *testing.T) {
	testkit.Slow(t, "waits for real timeouts")
	ended := make(chan error, 1)
	eachProtocol(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/patient" {
			_ = http.NewResponseController(w).SetReadDeadline(time.Time{})
		}
		_, err := io.Copy(io.Discard, r.Body)
		ended <- err
	}, func(c *http.Client, url string) {
		testkit.Answer(c.Post(url, "", &drip{clientTimeout / 5, 500}))
		if err := <-ended; !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("reading ended with %v", err)
		}
		testkit.Answer(c.Post(url+"/patient", "", &drip{clientTimeout, 2}))
		if err := <-ended; err != nil {
			t.Errorf("with the handler's own deadline: %v", err)
		}
	})
}

func TestABodyThatNeverComesDoesNotHoldTheConnection(t *testing.T) {
	t.Parallel()
	svc := launch(t, ledger(text("ok")), fmt.Sprint("--virga.server.client-timeout=", clientTimeout))
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", svc.Addr())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(testkit.MaxWait))
	fmt.Fprint(conn, "GET /actuator/health HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n")
	if _, err := io.ReadAll(conn); err != nil {
		t.Error(err)
	}
}

func TestAnAnswerThatNobodyTakesIsCutOff(t *testing.T) {
	testkit.Slow(t, "waits for real timeouts")
	ended := make(chan error, 1)
	eachProtocol(t, func(w http.ResponseWriter, _ *http.Request) {
		var err error
		for block, left := make([]byte, 1<<20), 256; err == nil && left > 0; left-- {
			_, err = w.Write(block)
		}
		ended <- err
	}, func(c *http.Client, url string) {
		if resp, err := c.Get(url); err == nil {
			defer resp.Body.Close()
		}
		if err := <-ended; !errors.Is(err, os.ErrDeadlineExceeded) && !strings.Contains(fmt.Sprint(err), "stream closed") {
			t.Errorf("writing ended with %v", err)
		}
	})
}

func TestAHandlersOwnTimeIsNotHeldAgainstTheCaller(t *testing.T) {
	testkit.Slow(t, "waits for real timeouts")
	eachProtocol(t, func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(2 * clientTimeout)
		n, err := io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, n, err)
		w.(http.Flusher).Flush()
		time.Sleep(2*clientTimeout + time.Second)
		fmt.Fprint(w, " ", r.Context().Err())
	}, func(c *http.Client, url string) {
		if _, got := testkit.Answer(c.Post(url, "", bytes.NewReader(make([]byte, 10_000)))); got != "10000 <nil> <nil>" {
			t.Errorf("got %q", got)
		}
	})
}

func TestAFileOfSeveralPiecesArrivesWhole(t *testing.T) {
	t.Parallel()
	file, want := filepath.Join(t.TempDir(), "a.txt"), strings.Repeat("0123456789", 100_000)
	if err := os.WriteFile(file, []byte(want), 0o600); err != nil {
		t.Fatal(err)
	}
	svc := launch(t, ledger(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, file) })))
	if _, got := send(t, http.MethodGet, svc.URL(), "", header("Range", "bytes=3-700002")); got != want[3:700003] {
		t.Errorf("got %d bytes", len(got))
	}
}

func TestAnUploadLeavesNoTemporaryFile(t *testing.T) {
	temp := t.TempDir()
	svc := launch(t, ledger(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		err := r.ParseMultipartForm(1)
		files, _ := os.ReadDir(temp)
		fmt.Fprint(w, len(files), err)
	})))
	t.Setenv("TMPDIR", temp)
	var body strings.Builder
	form := multipart.NewWriter(&body)
	file, _ := form.CreateFormFile("file", "a.txt")
	fmt.Fprint(file, "some text")
	form.Close()
	svc.expect(t, "POST / "+body.String(), 200, "1 <nil>", header("Content-Type", form.FormDataContentType()))
	if files, _ := os.ReadDir(temp); len(files) > 0 {
		t.Errorf("left %v", files)
	}
}
