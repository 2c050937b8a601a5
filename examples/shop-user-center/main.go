// Command shop-user-center is the shop's provider: it answers GET /get/{id}.
package main

import (
	"github.com/virga/virga/examples/shop-user-center/usercenter"
	"github.com/virga/virga/service"
)

func main() { service.Main(usercenter.App()) }
