// Command token prints a development token. Its key is in the folder .dev, and is
// made at the first run.
package main

import (
	"fmt"
	"log"
	"os"

	"github.com/virga/virga/examples/clinic/devtoken"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) < 2 {
		log.Fatal("usage: token USER [ROLE...]")
	}
	token, err := devtoken.Sign(".dev", os.Args[1], os.Args[2:]...)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(token)
}
