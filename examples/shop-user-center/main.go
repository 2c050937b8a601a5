// Command shop-user-center is the shop's provider: it looks customers up and
// takes their orders.
package main

import (
	"github.com/virga/virga/examples/shop-user-center/usercenter"
	"github.com/virga/virga/service"
)

func main() { service.Main(usercenter.App()) }
