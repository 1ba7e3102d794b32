<?php
// Draws with phpredis until it throws, and prints what it got as JSON. Arguments: the socket and a key.

$redis = new Redis();
$redis->connect($argv[1]);
$drawn = ["id" => $redis->incr("snowflake"), "values" => []];
try {
    do {
        $drawn["values"][] = $value = $redis->incr($argv[2]);
    } while ($value !== false);
} catch (RedisException $error) {
    $drawn["thrown"] = $error->getMessage();
}
echo json_encode($drawn);
