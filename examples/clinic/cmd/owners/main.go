// Command owners runs the clinic's owners service.
package main

import (
	"github.com/virga/virga/examples/clinic/owners"
	"github.com/virga/virga/service"
)

func main() { service.Main(owners.App()) }
