from rulewood_server.cli import main

main()
