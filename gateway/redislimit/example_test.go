package redislimit_test

import (
	"github.com/virga/virga/gateway/redislimit"
	"github.com/virga/virga/gateway/zuul"
	"github.com/virga/virga/service"
)

// This gateway shares its buckets once spring.data.redis.host is set.
func ExampleModule() {
	app := zuul.App(nil)
	app.Modules = []service.Module{redislimit.Module()}
	service.Main(app)
}
