package servers

import (
	"github.com/virga/virga/observe/otlp"
	"github.com/virga/virga/service"
)

// Modules returns all of virga's modules, which its own servers link.
func Modules() []service.Module { return []service.Module{otlp.Module()} }
