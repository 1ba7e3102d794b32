// Bench measures the Go client beside bwmarrin/snowflake, in one process. `clients/go/tasks bench` runs it.
package main

import (
	"context"
	"fmt"
	"log"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bwmarrin/snowflake"
	snowlease "snowlease.dev/snowlease/clients/go"
)

const (
	// The sidecar lends 900 ms of IDs to a burst, and this uses them up.
	warmUp   = 2 * time.Second
	measured = 4 * time.Second
	rounds   = 3
	// Counting in lots keeps the goroutines from contending for the counter.
	lot = 256
)

func main() {
	client := snowlease.New(snowlease.DefaultTimeout)
	defer client.Close()
	ours := func() int64 {
		id, err := client.NextID(context.Background())
		if err != nil {
			log.Fatal(err)
		}
		return id
	}
	node, err := snowflake.NewNode(1)
	if err != nil {
		log.Fatal(err)
	}
	theirs := func() int64 { return node.Generate().Int64() }

	for _, load := range []struct {
		name       string
		goroutines int
	}{{"1 goroutine", 1}, {"8 goroutines", 8}} {
		var ourRates, theirRates []float64
		for round := 0; round < rounds; round++ {
			ourRates = append(ourRates, rate(load.goroutines, ours))
			theirRates = append(theirRates, rate(load.goroutines, theirs))
		}
		fmt.Printf("Snowflakes in Go, %s\tbwmarrin/snowflake\t%.0f\t%.0f\tIDs/s\n",
			load.name, median(ourRates), median(theirRates))
	}
}

// rate measures in the middle of one unbroken run, so the sidecar cannot recover its lead after the warm-up.
func rate(goroutines int, next func() int64) float64 {
	var (
		drawn   atomic.Int64
		isOver  atomic.Bool
		running sync.WaitGroup
	)
	for i := 0; i < goroutines; i++ {
		running.Add(1)
		go func() {
			defer running.Done()
			for last := int64(0); !isOver.Load(); drawn.Add(lot) {
				last = drawLot(next, last)
			}
		}()
	}
	time.Sleep(warmUp)
	firstStamp, began, before := timestamp(next()), time.Now(), drawn.Load()
	time.Sleep(measured)
	after, elapsed, lastStamp := drawn.Load(), time.Since(began), timestamp(next())
	isOver.Store(true)
	running.Wait()
	// On a busy machine the warm-up may leave some of the loan, so time that was borrowed counts as spent.
	return float64(after-before) / max(elapsed, lastStamp-firstStamp).Seconds()
}

// timestamp reads Twitter's layout, which both use.
func timestamp(id int64) time.Duration {
	return time.Duration(id>>22) * time.Millisecond
}

func drawLot(next func() int64, last int64) int64 {
	for i := 0; i < lot; i++ {
		id := next()
		if id <= last {
			log.Fatalf("%d came after %d", id, last)
		}
		last = id
	}
	return last
}

func median(rates []float64) float64 {
	slices.Sort(rates)
	return rates[len(rates)/2]
}
