from rulewood_server.cli.main import main

main()
