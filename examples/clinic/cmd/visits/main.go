// Command visits runs the clinic's visits service.
package main

import (
	"github.com/virga/virga/examples/clinic/visits"
	"github.com/virga/virga/service"
)

func main() { service.Main(visits.App()) }
