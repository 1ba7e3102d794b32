// Makes order numbers in the usual ways, with go-redis's defaults. Its arguments are a port and a day's key.
// It prints a line for each way: its key, and the two numbers that it made.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/redis/go-redis/v9"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func twice(key string, next func(key string) int64) {
	fmt.Println(key, next(key), next(key))
}

func main() {
	ctx := context.Background()
	client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:" + os.Args[1]})
	incr := func(key string) int64 { return must(client.Incr(ctx, key).Result()) }

	twice("go:plain", incr)
	twice(os.Args[2], func(key string) int64 {
		transaction := client.TxPipeline()
		number := transaction.Incr(ctx, key)
		transaction.ExpireNX(ctx, key, 24*time.Hour)
		must(transaction.Exec(ctx))
		return number.Val()
	})
	twice("go:set", func(key string) int64 {
		if client.Get(ctx, key).Err() == redis.Nil {
			must(client.Set(ctx, key, 1000, 0).Result())
		}
		return incr(key)
	})
	twice("go:setnx", func(key string) int64 {
		must(client.SetNX(ctx, key, 500, 24*time.Hour).Result())
		return incr(key)
	})
}
