package calls

import (
	"net/http"
	"testing"

	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/interop/internal/spring"
)

func TestAnUnknownPath(t *testing.T) {
	spring.Each(t, func(t *testing.T, g spring.Generation) {
		if status, body := testkit.Answer(http.Get(g.Start(t, "app").URL + "/none")); status != http.StatusNotFound {
			t.Errorf("got %d %s", status, body)
		}
	})
}
