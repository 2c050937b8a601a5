package usercenter_test

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/virga/virga/client"
	"github.com/virga/virga/examples/shop-user-center/userapi"
	"github.com/virga/virga/examples/shop-user-center/usercenter"
	"github.com/virga/virga/service/servicetest"
)

func TestGet(t *testing.T) {
	t.Parallel()
	users := servicetest.New(t).Start(usercenter.App())
	for path, want := range map[string]int{"/get/11": http.StatusOK, "/get/0": http.StatusNotFound, "/get/x": http.StatusNotFound} {
		if status, body := users.Get(path); status != want {
			t.Errorf("GET %s = %d %s, want %d", path, status, body, want)
		}
	}
}

func TestALongDelayMeetsTheCallersDeadline(t *testing.T) {
	t.Parallel()
	fleet := servicetest.New(t)
	fleet.Start(usercenter.App(), "shop.delay=1h")
	users := userapi.NewUsersClient(fleet.Client(), userapi.UsersFallback{})

	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := users.Get(ctx, "11"); !errors.Is(err, client.ErrTimeout) {
		t.Errorf("got %v, want a timeout", err)
	}
}
