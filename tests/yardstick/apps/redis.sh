# packages: redis-server
# Saves in the background under load, and reads the file back.
redis-server --daemonize yes --save ''
eventually redis-cli ping
redis-benchmark -q -n 5000 -t set,lpush -r 100000
redis-cli set answer 42
redis-cli bgsave
redis-benchmark -q -n 5000 -t get
eventually test -s dump.rdb
redis-cli shutdown nosave
redis-server --daemonize yes --port 6380
eventually sh -c '[ "$(redis-cli -p 6380 get answer)" = 42 ]'
[ "$(redis-cli -p 6380 llen mylist)" = 5000 ]
