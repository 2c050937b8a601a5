// Command smallest is a service with no modules and no routes.
package main

import (
	"net/http"

	"github.com/virga/virga/service"
)

func main() {
	service.Main(service.App{Name: "smallest", Build: func(*service.Service) (http.Handler, error) {
		return http.NewServeMux(), nil
	}})
}
