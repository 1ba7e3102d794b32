// Draw is the program that `tasks try-package` builds outside the checkout.
package main

import (
	"context"
	"fmt"
	"log"

	snowlease "snowlease.dev/snowlease/clients/go"
)

func main() {
	ids := snowlease.New(snowlease.DefaultTimeout)
	defer ids.Close()
	const calls = 10_000
	var last int64
	for i := 0; i < calls; i++ {
		id, err := ids.NextID(context.Background())
		if err != nil {
			log.Fatal(err)
		}
		if id <= last {
			log.Fatalf("%d came after %d", id, last)
		}
		last = id
	}
	fmt.Printf("drew %d IDs, up to %d\n", calls, last)
}
