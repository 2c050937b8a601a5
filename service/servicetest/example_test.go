package servicetest_test

import (
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/virga/virga/service"
	"github.com/virga/virga/service/servicetest"
)

func Example() {
	t := &spy{TB: new(testing.T)} // in a test, its own *testing.T
	defer t.finish()

	greeter := service.App{Name: "greeter", Build: func(svc *service.Service) (http.Handler, error) {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			greeting, _ := svc.Config().Snapshot().Lookup("greeting")
			_, _ = io.WriteString(w, greeting.Value)
		}), nil
	}}
	fleet := servicetest.New(t)
	instances := fleet.StartN(2, greeter)

	if err := fleet.Configure("greeter", "greeting=hello"); err != nil {
		t.Fatal(err)
	}
	instances[0].Kill()
	fmt.Println(fleet.Gateway().Get("/greeter/"))
	// Output: 200 hello
}
