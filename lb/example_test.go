package lb_test

import (
	"fmt"
	"log"

	"github.com/virga/virga/lb"
	"github.com/virga/virga/registry"
)

func Example() {
	balancer, err := lb.New(lb.Settings{Rule: lb.RoundRobin}, lb.Options{})
	if err != nil {
		log.Fatal(err)
	}
	balancer.SetInstances([]registry.Instance{
		{Host: "127.0.0.1", Port: 8001},
		{Host: "127.0.0.1", Port: 8002},
	})
	send := func(addr string) lb.Outcome {
		if addr == "127.0.0.1:8001" {
			return lb.Failure
		}
		return lb.Success
	}

	var request lb.Request
	for range 2 {
		pick, err := balancer.Pick(request)
		if err != nil {
			log.Fatal(err)
		}
		outcome := send(pick.Addr())
		pick.Done(outcome)
		fmt.Println(pick.Addr(), outcome == lb.Success)
		request.Tried = append(request.Tried, pick.Addr())
	}
	// Output:
	// 127.0.0.1:8001 false
	// 127.0.0.1:8002 true
}

func ExampleChooser() {
	// Everything goes to the first instance listed, until it is busy or ejected.
	primaryFirst := func(_ lb.Request, candidates lb.Candidates) int {
		for i := range candidates.Len() {
			if candidates.At(i).Active < 2 {
				return i
			}
		}
		return 0
	}
	balancer, err := lb.New(lb.Settings{Custom: primaryFirst}, lb.Options{})
	if err != nil {
		log.Fatal(err)
	}
	balancer.SetInstances([]registry.Instance{
		{ID: "primary", Host: "127.0.0.1", Port: 8001},
		{ID: "standby", Host: "127.0.0.1", Port: 8002},
	})
	for range 3 {
		pick, _ := balancer.Pick(lb.Request{})
		defer pick.Release()
		fmt.Println(pick.Instance().ID)
	}
	// Output:
	// primary
	// primary
	// standby
}
