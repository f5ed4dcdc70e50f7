from lymph_tf.cli.main import main

main()
