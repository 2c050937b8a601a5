package errtext

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"
	"syscall"
	"testing"
	"unicode/utf8"

	"github.com/virga/virga/client"
	"github.com/virga/virga/httpapi"
)

func TestCausesQuoteNothingPrivate(t *testing.T) {
	refused := &net.OpError{Op: "dial", Err: os.NewSyscallError("connect", syscall.ECONNREFUSED)}
	for want, err := range map[string]error{
		"": nil,
		"the service answered 500 Internal Server Error": &client.Error{Err: httpapi.NewError(500, "private", "private")},
		syscall.ECONNREFUSED.Error():                     fmt.Errorf("pay: %w", &url.Error{Op: "Get", URL: "http://bank/private", Err: refused}),
		`open "postgres://db/shop" failed`:               errors.New(`open "postgres://me:priv@te@db/shop?password=private" failed`),
		"nats://bus is away":                             errors.New("nats://me:pri?vate@bus is away"),
		"http://bank/pay":                                errors.New("http://bank/pay?to=me@private&key=private"),
		"GET http://bank failed":                         errors.New("GET http://bank?key=private failed"),
		"is the disk full? ask ops@example.com":          errors.New("is the disk full? ask ops@example.com"),
	} {
		if got := Of(err); got != want {
			t.Errorf("Of(%v) = %q, want %q", err, got, want)
		}
	}
}

func TestLongTextsAreCutBetweenCharacters(t *testing.T) {
	if got := Text(strings.Repeat("語", 1000)); len(got) > maxText+len("…") || !utf8.ValidString(got) {
		t.Errorf("%d bytes: %q", len(got), got)
	}
}
