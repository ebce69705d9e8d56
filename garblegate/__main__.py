from garblegate.cli import main

main()
