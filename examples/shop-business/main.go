// Command shop-business is the shop's caller: it finds shop-user-center by name
// and answers for it when it cannot.
package main

import (
	"github.com/virga/virga/examples/shop-business/business"
	"github.com/virga/virga/service"
)

func main() { service.Main(business.App()) }
